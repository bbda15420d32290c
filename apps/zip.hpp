#pragma once

#include <filesystem>

namespace muster::cli {

/// Puts a folder, under its own name and without a `lock` in it, into a ZIP file.
void zip_folder(const std::filesystem::path& folder, const std::filesystem::path& file);

}  // namespace muster::cli
