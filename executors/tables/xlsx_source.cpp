// One sheet of a workbook, read as it is unpacked.

#include <fmt/format.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "cells/dates.hpp"
#include "source.hpp"
#include "workbook.hpp"

namespace muster::datasets {
namespace {

constexpr std::size_t sheet_limit_mib = 1024;
constexpr std::int64_t max_sheet_rows = 1'048'576;
constexpr std::size_t max_sheet_columns = 16'384;
constexpr std::size_t max_sheet_cells = 100'000'000;

struct SheetCell {
  Cell cell(Block& block) const { return text.empty() ? shared : block.keep(shared.kind, text); }

  std::size_t column = 0;
  /// The cell itself, or only its kind if it has a `text` of its own.
  Cell shared;
  std::string text;
  /// A formula whose value was never worked out.
  bool uncomputed = false;
};

struct SheetRow {
  Names texts() const {
    Names all(cells.back().column + 1);
    for (const SheetCell& cell : cells)
      all[cell.column] = heading(cell.text.empty() ? text_of(cell.shared) : cell.text);
    return all;
  }

  std::int64_t number = 0;
  std::vector<SheetCell> cells;
};

/// The column, from 0, and the row of a reference such as B7.
std::pair<std::size_t, std::int64_t> position_of(std::string_view reference) {
  const std::size_t letters = reference.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ");
  const auto row = letters > 0 && letters <= 3 ? parse_number(reference.substr(letters)) : std::nullopt;
  if (!row || *row < 1 || *row > max_sheet_rows) throw Error("it has a cell outside any sheet");
  std::size_t column = 0;
  for (const char letter : reference.substr(0, letters)) column = (column * 26) + (letter - 'A' + 1);
  return {column - 1, static_cast<std::int64_t>(*row)};
}

/// The rows of a sheet that have any cell.
class SheetReader {
 public:
  SheetReader(const Workbook& book, const Workbook::Sheet& sheet)
      : book_(book),
        part_(book.archive, sheet.part, sheet_limit_mib,
              {[this](const XmlPart::Element& element) { begin(element); },
               [this](std::string_view name, const std::string& text) { end(name, text); }}) {}

  /// Has this many wait in `rows`, or all that are left. Returns whether there are any.
  bool fill(std::size_t count) {
    while (rows.size() < count && part_.advance()) {
    }
    return !rows.empty();
  }

  std::deque<SheetRow> rows;
  /// Ranges such as A2:A5. They follow the rows.
  Names merged;

 private:
  void begin(const XmlPart::Element& element) {
    rich_.begin(element.name);
    if (element.name == "row") {
      const double number = parse_number(element.attribute("r")).value_or(static_cast<double>(row_.number + 1));
      if (number <= static_cast<double>(row_.number) || number > max_sheet_rows)
        throw Error("its rows are out of order, or too many");
      row_ = {static_cast<std::int64_t>(number)};
      next_column_ = 0;
    } else if (element.name == "c") {
      const std::size_t column =
          element.attribute("r").empty() ? next_column_ : position_of(element.attribute("r")).first;
      if (column < next_column_ || column >= max_sheet_columns) throw Error("its cells are out of order, or too many");
      next_column_ = column + 1;
      type_ = element.attribute("t");
      const double style = parse_number(element.attribute("s")).value_or(0);
      is_date_ = style >= 0 && style < static_cast<double>(book_.date_styles.size()) &&
                 book_.date_styles[static_cast<std::size_t>(style)];
      value_.clear();
      has_formula_ = false;
    } else if (element.name == "mergeCell" && merged.size() < 10'000) {
      merged.emplace_back(element.attribute("ref").substr(0, 30));
    }
  }

  void end(std::string_view name, const std::string& text) {
    rich_.end(name, text);
    has_formula_ = has_formula_ || name == "f";
    if (name == "v") value_ = trimmed(text);
    if (name == "c") add_cell();
    if (name == "row" && !row_.cells.empty()) rows.push_back(std::exchange(row_, {row_.number}));
  }

  void add_cell() {
    SheetCell cell{.column = next_column_ - 1, .shared = {.kind = Cell::Kind::raw}, .text = rich_.take()};
    const auto number = parse_number(value_);
    if (value_.empty() || (has_formula_ && book_.is_uncalculated && value_ == "0")) {
      cell.uncomputed = has_formula_ && type_ != "str" && cell.text.empty();
      if (cell.text.empty()) cell.shared = {};
    } else if (type_ == "s") {
      if (!number || *number < 0 || *number >= static_cast<double>(book_.strings.size()))
        throw Error("a cell names a text that it lacks");
      cell.shared = Cell::of(Cell::Kind::raw, book_.strings.at(static_cast<std::size_t>(*number)));
    } else if (type_ == "b") {
      cell.text = number == 0.0 ? "false" : "true";
    } else if (!number || !(type_.empty() || type_ == "n")) {
      cell.text = value_;
      if (type_ == "d") cell.shared.kind = Cell::Kind::text;
    } else if (is_date_ && *number >= 1 && *number < 3e6) {
      cell.shared.kind = Cell::Kind::text;
      cell.text = date_text(book_.first_day + *number);
    } else {
      cell.shared = Cell::of(Cell::Kind::real, *number);
    }
    row_bytes_ = (row_.cells.empty() ? 0 : row_bytes_) + cell.text.size();
    if (row_bytes_ > std::size_t{4} << 20U) throw Error("it has a row that is longer than the limit of 4 MiB");
    if (cell.shared.kind != Cell::Kind::missing || cell.uncomputed) row_.cells.push_back(std::move(cell));
  }

  const Workbook& book_;
  XmlPart part_;
  SheetRow row_;
  std::size_t row_bytes_ = 0;
  // These are of the cell that is open.
  std::size_t next_column_ = 0;
  std::string type_;
  std::string value_;
  RichText rich_;
  bool is_date_ = false;
  bool has_formula_ = false;
};

const Workbook::Sheet& choose_sheet(const Workbook& book, const TableSpec& spec) {
  Names names;
  for (const Workbook::Sheet& sheet : book.sheets) names.push_back(sheet.name);
  if (!spec.sheet.empty()) {
    if (const auto place = find_heading(names, spec.sheet)) return book.sheets[*place];
    throw DataError(spec.source, "a workbook lacks the \"sheet\" that the dataset names",
                    suggest(spec.sheet, names).substr(2));
  }
  const Workbook::Sheet* only = nullptr;
  for (const Workbook::Sheet& sheet : book.sheets) {
    if (sheet.hidden || !SheetReader(book, sheet).fill(1)) continue;
    if (std::exchange(only, &sheet) != nullptr)
      throw DataError(spec.source, "a workbook has several sheets with rows; name one with \"sheet\" for the dataset",
                      "it has " + list_names(names, 40));
  }
  if (only == nullptr) throw DataError(spec.source, "a workbook has no sheet with rows");
  return *only;
}

/// Returns what `work` does, and gives its errors the workbook's name.
template <class Work>
auto in_workbook(const std::string& file, Work work) {
  try {
    return work();
  } catch (const DataError&) {
    throw;
  } catch (const Error& error) {
    throw DataError(file, "a file cannot be read as a workbook", error.what());
  }
}

class XlsxSource final : public Source {
 public:
  XlsxSource(const TableSpec& spec, const Names& expected)
      : spec_(spec), book_(spec.source), sheet_(choose_sheet(book_, spec)), reader_(book_, sheet_) {
    title = fmt::format("{}, sheet \"{}\"", spec.source, sheet_.name);
    while (reader_.fill(1) && reader_.rows.front().number <= spec.skip_rows) reader_.rows.pop_front();
    if (!reader_.fill(50)) throw DataError(title, "a table has no header");
    first_row_ = reader_.rows.front().number;
    header_place = fmt::format("{}, row {}", title, first_row_);
    headings = reader_.rows.front().texts();
    std::vector<std::pair<std::int64_t, Names>> below;
    for (std::size_t row = 1; row < std::min<std::size_t>(reader_.rows.size(), 50); ++row)
      below.emplace_back(reader_.rows[row].number, reader_.rows[row].texts());
    if (!spec.header) {
      std::size_t width = headings.size();
      for (const auto& [line, cells] : below) width = std::max(width, cells.size());
      headings = numbered_headings(width);
      return;
    }
    refuse_title(header_place, expected, headings, below);
    reader_.rows.pop_front();
    ++first_row_;
  }

  std::optional<Block> next(const std::vector<std::size_t>& wanted) override {
    if (finished_) return std::nullopt;
    return in_workbook(spec_.source, [&] {
      Block block{.columns = std::vector<std::vector<Cell>>(wanted.size()), .prefix = title + ", row "};
      for (std::size_t size = 0; size < block_cells * sizeof(Cell) && reader_.fill(1); reader_.rows.pop_front())
        size += add_row(reader_.rows.front(), wanted, block);
      finished_ = !reader_.fill(1);
      if (finished_) refuse_merged(wanted, block);
      return block;
    });
  }

 private:
  /// Returns about how many bytes it takes.
  std::size_t add_row(const SheetRow& row, const std::vector<std::size_t>& wanted, Block& block) {
    // A note beside the table is no row of it.
    if (row.cells.front().column >= headings.size()) return 0;
    cells_ += wanted.size();
    if (cells_ > max_sheet_cells)
      throw Error(fmt::format("its sheet passes the limit of {} cells; save it as CSV", max_sheet_cells));
    block.lines.push_back(row.number);
    block.places.push_back(row.number - first_row_);
    std::size_t bytes = sizeof(Cell);
    for (std::size_t slot = 0; slot < wanted.size(); ++slot) {
      const auto found = std::ranges::lower_bound(row.cells, wanted[slot], {}, &SheetCell::column);
      const bool there = found != row.cells.end() && found->column == wanted[slot];
      bytes += sizeof(Cell) + block.columns[slot].emplace_back(there ? found->cell(block) : Cell()).size;
      if (there && found->uncomputed)
        block.faults.emplace_back(
            block.where(block.size() - 1),
            "a workbook has a formula with no value; open it in a spreadsheet program, and save it",
            fmt::format("under \"{}\"", headings[wanted[slot]]));
    }
    return bytes;
  }

  /// A merged range shows its value in each of its rows, and holds it only in the first.
  void refuse_merged(const std::vector<std::size_t>& wanted, Block& block) const {
    for (const std::string& range : reader_.merged) {
      const auto [left, top] = position_of(range.substr(0, range.find(':')));
      const auto [right, bottom] = position_of(range.substr(range.find(':') + 1));
      if (bottom >= first_row_ &&
          std::ranges::any_of(wanted, [&](std::size_t column) { return column >= left && column <= right; }))
        block.faults.emplace_back(block.prefix + std::to_string(top),
                                  "a workbook has merged cells below its header; unmerge them, and fill in each",
                                  range);
    }
  }

  const TableSpec& spec_;
  Workbook book_;
  const Workbook::Sheet& sheet_;
  SheetReader reader_;
  std::int64_t first_row_ = 0;
  std::size_t cells_ = 0;
  bool finished_ = false;
};

}  // namespace

std::unique_ptr<Source> open_xlsx(const TableSpec& spec, const Names& expected) {
  const Bytes bytes = file_bytes(spec.source);
  if (bytes.slice(0, std::min<std::size_t>(bytes.size(), 4)).text() == "\xd0\xcf\x11\xe0")
    throw DataError(spec.source,
                    "a workbook is of the old kind (.xls), or has a password; save it as a plain .xlsx file");
  return in_workbook(spec.source,
                     [&]() -> std::unique_ptr<Source> { return std::make_unique<XlsxSource>(spec, expected); });
}

}  // namespace muster::datasets
