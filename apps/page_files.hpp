#pragma once

#include <map>
#include <string_view>

namespace muster::cli {

/// The files of dashboard/page, by name. The report has its style from there too.
const std::map<std::string_view, std::string_view>& page_files();

}  // namespace muster::cli
