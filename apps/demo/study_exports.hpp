#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster::cli {

/// Makes up the patients of four hospitals for jobs/study. Each gets a folder with an export in its own language,
/// codes, units and dates, and the site.yml that maps it. Returns their names, in order.
std::vector<std::string> write_study_exports(const std::filesystem::path& folder);

}  // namespace muster::cli
