#pragma once

// The versions of what one part of Muster writes and another reads.

#include <filesystem>

#include <fmt/format.h>

#include <muster/error.hpp>

namespace muster {

inline constexpr int result_format = 1;
inline constexpr int inference_format = 1;

inline void require_known_format(const std::filesystem::path& file, int found, int known) {
  if (found < 1) throw InputError(fmt::format("{} has no \"format\", so Muster did not write it", file.string()));
  if (found > known)
    throw InputError(
        fmt::format("{} has format {}, and this Muster reads up to {}; upgrade Muster", file.string(), found, known));
}

}  // namespace muster
