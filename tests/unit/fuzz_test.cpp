#include <muster/error.hpp>

#include "core/base/file.hpp"
#include "fuzz/targets.hpp"
#include "support/check.hpp"

namespace muster::test {

TEST_CASE("each fuzz target accepts its seeds, and refuses one that is cut short with an Error or not at all") {
  for (const auto& [name, target] : fuzz::targets()) {
    INFO(name);
    int refused = 0;
    for (const std::string& seed : target.seeds) {
      CHECK_NOTHROW(target.parse(seed));
      for (std::size_t size = 0; size < seed.size(); size += 1 + (seed.size() / 50)) {
        try {
          target.parse(seed.substr(0, size));
        } catch (const Error&) {
          ++refused;
        }
      }
    }
    CHECK(refused > 0);
  }
}

}  // namespace muster::test
