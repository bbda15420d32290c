#pragma once

#include "table.hpp"

namespace muster::datasets {

/// Without the spaces around it, the non-breaking ones of spreadsheets included.
std::string_view trimmed(std::string_view text);

/// Finds where a CSV file's header begins, and its delimiter. Throws DataError if it lies below a title.
CellSource find_header(const std::filesystem::path& file, const Dialect& dialect, const std::string& expected);

}  // namespace muster::datasets
