#pragma once

#include <cstdint>
#include <random>

namespace muster::test {

/// All of a world's luck, from one seed. It uses no distribution, so a seed means the same with every library.
class Chance {
 public:
  explicit Chance(std::uint64_t seed) : engine_(seed) {}
  /// From 0 to `count` - 1.
  std::size_t below(std::size_t count) { return engine_() % count; }
  bool one_in(std::size_t count) { return below(count) == 0; }

 private:
  std::mt19937_64 engine_;
};

}  // namespace muster::test
