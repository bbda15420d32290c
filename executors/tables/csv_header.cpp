#include "csv_header.hpp"

#include <ranges>

#include <fmt/format.h>

namespace muster::datasets {
namespace {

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

/// Without regard to quotes, which is enough to know a header by.
Names rough_cells(std::string_view line, std::string_view delimiters) {
  Names cells;
  for (const char delimiter : delimiters)
    for (const auto& part : std::views::split(line, delimiter))
      std::erase(cells.emplace_back(heading({part.begin(), part.end()})), '"');
  return cells;
}

void require_text(std::string_view text, const std::string& file) {
  if (text.starts_with("PK\3\4"))
    throw DataError(file,
                    "a table is a workbook or a ZIP archive, and no CSV text; for a workbook, set \"format: xlsx\" for "
                    "the dataset");
  if (text.starts_with("PAR1\x15"))
    throw DataError(file, "a table is a Parquet file; set \"format: parquet\" for the dataset");
  if (text.starts_with("\xd0\xcf\x11\xe0"))
    throw DataError(
        file,
        "a table is a workbook of the old kind (.xls); save it as .xlsx, and set \"format: xlsx\" for the dataset");
  if (text.substr(0, 1000).find('\0') != std::string_view::npos)
    throw DataError(
        file + ":1",
        "a table is not UTF-8 text; for Excel's \"Unicode text\" set \"encoding: utf-16\" for the dataset, or "
        "save it as \"CSV UTF-8\"");
}

}  // namespace

CsvStart find_header(std::string_view text, const TableSpec& spec, const Names& expected) {
  require_text(text, spec.source);
  std::string_view rest = text.substr(text.starts_with("\ufeff") ? 3 : 0);
  std::string candidates = spec.delimiter != 0 ? std::string{spec.delimiter} : ",;\t|";
  CsvStart start;
  std::string_view header;
  while (start.line <= spec.skip_rows || header.find_first_not_of(" \t,;|") == std::string_view::npos) {
    if (rest.empty()) throw DataError(spec.source, "a table has no header");
    header = ++start.line <= spec.skip_rows || spec.quotes == false ? take_line(rest) : take_record(rest);
    // Excel takes a first line such as sep=; for the delimiter.
    if (const std::string_view hint = header.substr(header.starts_with('"') ? 1 : 0);
        start.line == 1 && hint.size() >= 5 && header.size() <= 7 && lower(std::string(hint.substr(0, 4))) == "sep=") {
      if (spec.delimiter == 0) candidates = hint.substr(4, 1);
      header = {};
    }
  }
  start.offset = header.begin() - text.begin();

  std::vector<std::pair<std::int64_t, Names>> below;
  while (spec.header && below.size() < max_title_lines && !rest.empty())
    below.emplace_back(start.line + 1 + std::ssize(below), rough_cells(take_line(rest).substr(0, 10'000), candidates));
  refuse_title(fmt::format("{}:{}", spec.source, start.line), expected, rough_cells(header, candidates), below);
  start.delimiter = std::ranges::max(candidates, {}, [&](char delimiter) {
    const Names cells = rough_cells(header, {&delimiter, 1});
    const bool knows =
        std::ranges::any_of(expected, [&](const std::string& name) { return find_heading(cells, name).has_value(); });
    // Without a header, the first row can have as many decimal commas as cells.
    return std::tuple(knows, !spec.header && delimiter != ',' && cells.size() > 1, cells.size());
  });
  return start;
}

}  // namespace muster::datasets
