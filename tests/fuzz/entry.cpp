// libFuzzer's way in. MUSTER_FUZZ names the target, and the last argument is the folder of its corpus.

#include <cstdlib>

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "fuzz/targets.hpp"

namespace {

const muster::fuzz::Target& target() {
  static const muster::fuzz::Target& chosen = muster::fuzz::targets().at(secure_getenv("MUSTER_FUZZ"));
  return chosen;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(const int* count, char*** words) {
  const std::filesystem::path corpus = (*words)[*count - 1];
  if (std::filesystem::is_directory(corpus))
    for (const std::string& seed : target().seeds) muster::write_file(corpus / muster::sha256(seed), seed);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  try {
    target().parse({data, size});
  } catch (const muster::Error&) {
    return 0;
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)
