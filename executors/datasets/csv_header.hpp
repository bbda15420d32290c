#pragma once

#include "table.hpp"

namespace muster::datasets {

/// Without the spaces around it, the non-breaking ones of spreadsheets included.
std::string_view trimmed(std::string_view text);

/// Takes the first line off `text`, however it ends.
std::string_view take_line(std::string_view& text);
/// A column's name: trimmed, and with a space for each line break.
std::string heading(std::string_view cell);
/// Of ASCII letters.
std::string lower(std::string text);
/// Without a byte-order mark. Throws DataError for UTF-16 and for what is not text.
std::string_view utf8_text(const Bytes& contents, const std::filesystem::path& file);

/// Finds where a CSV file's header begins, and its delimiter. Throws DataError if it lies below a title.
CellSource find_header(const std::filesystem::path& file, const Dialect& dialect, const std::string& expected);

}  // namespace muster::datasets
