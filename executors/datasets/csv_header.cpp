#include "csv_header.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/files.hpp>

namespace muster::datasets {
namespace {

constexpr std::size_t max_header_bytes = std::size_t{4} << 20U;
constexpr int max_title_lines = 50;

/// The first line, or several if a quoted cell has a line break, as a wrapped heading does.
std::string_view take_record(std::string_view& text) {
  const std::string_view start = text;
  std::string_view record = take_line(text);
  for (std::string_view rest = text; std::ranges::count(record, '"') % 2 != 0 && !rest.empty() &&
                                     std::ranges::count(record, '\n') < max_title_lines;) {
    record = {start.begin(), take_line(rest).end()};
    if (std::ranges::count(record, '"') % 2 == 0) text = rest;
  }
  return std::ranges::count(record, '"') % 2 == 0 ? record : start.substr(0, start.find_first_of("\r\n"));
}

bool has_cell(std::string_view line, char delimiter, const std::string& name) {
  return std::ranges::any_of(std::views::split(line, delimiter), [&](const auto& part) {
    const std::string cell = lower(heading({part.begin(), part.end()}));
    return cell == lower(name) || cell == "\"" + lower(name) + "\"";
  });
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(
      0, std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) - text.begin());
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

std::string lower(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

std::string heading(std::string_view cell) {
  std::string name;
  while (!cell.empty())
    if (const std::string_view line = trimmed(take_line(cell)); !line.empty())
      name.append(name.empty() ? "" : " ").append(line);
  return name;
}

std::string_view utf8_text(const Bytes& contents, const std::filesystem::path& file) {
  const std::string_view text = contents.text();
  if (text.substr(0, 1000).find('\0') != std::string_view::npos)
    throw DataError(file, "a table is not UTF-8 text; save it as \"CSV UTF-8\", not as a workbook or Unicode text");
  return text.substr(text.starts_with("\ufeff") ? 3 : 0);
}

CellSource find_header(const std::filesystem::path& file, const Dialect& dialect, const std::string& expected) {
  const Bytes whole = file_bytes(file);
  const Bytes start = whole.slice(0, std::min(whole.size(), max_header_bytes));
  std::string_view rest = utf8_text(start, file);

  CellSource source{.file = file, .header_line = 0};
  std::string_view header;
  while (source.header_line <= dialect.skip_rows || header.find_first_not_of(" \t,;|") == std::string_view::npos) {
    if (rest.empty()) throw DataError(file, "a table has no header");
    header = ++source.header_line <= dialect.skip_rows ? take_line(rest) : take_record(rest);
  }
  source.preamble = start.text().substr(0, header.begin() - start.text().begin());

  const std::string candidates = dialect.delimiter != 0 ? std::string{dialect.delimiter} : ",;\t|";
  const auto is_header = [&](std::string_view line) {
    return std::ranges::any_of(candidates, [&](char delimiter) { return has_cell(line, delimiter, expected); });
  };
  for (int below = 1; below <= max_title_lines && !expected.empty() && !is_header(header); ++below)
    if (is_header(take_line(rest)))
      throw DataError(fmt::format("{}:{}", file.string(), source.header_line),
                      fmt::format("a table has a title above its header; set \"skip_rows: {}\" for the dataset",
                                  source.header_line + below - 1));
  source.delimiter = std::ranges::max(candidates, {}, [&](char delimiter) {
    return std::pair(has_cell(header, delimiter, expected), std::ranges::count(header, delimiter));
  });
  return source;
}

}  // namespace muster::datasets
