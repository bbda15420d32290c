// CSV text, which Arrow's parser cuts into cells a piece at a time.

#include <numeric>

#include <arrow/csv/parser.h>
#include <arrow/util/utf8.h>

#include <muster/text.hpp>

#include "arrow_status.hpp"
#include "csv_header.hpp"
#include "point_watch.hpp"
#include "text_file.hpp"

namespace muster::datasets {
namespace {

constexpr std::size_t piece_bytes = std::size_t{1} << 19U;
constexpr std::size_t max_row_bytes = std::size_t{4} << 20U;
constexpr const char* stray_quote_advice =
    "if quote marks are ordinary letters there, set \"quotes: false\" for the dataset";

std::int64_t breaks_in(std::string_view text) {
  std::int64_t count = 0;
  for (; text.find_first_of("\r\n") != std::string_view::npos; take_line(text)) ++count;
  return count;
}

/// The whole rows at the start of some text.
struct Piece {
  /// A row with another number of cells than the header. `number` counts the rows of both kinds, from 0.
  struct Misfit {
    std::int64_t number;
    int cells;
    std::string_view text;
  };

  template <class Visit>
  void each_cell(std::size_t column, Visit visit) const {
    std::size_t row = 0;
    check(parser->VisitColumn(static_cast<int>(column), [&](const std::uint8_t* data, std::uint32_t size, bool quoted) {
      visit(row++, std::string_view(reinterpret_cast<const char*>(data), size), quoted);
      return arrow::Status::OK();
    }));
  }

  std::shared_ptr<arrow::csv::BlockParser> parser;
  std::string_view text;
  std::vector<Misfit> misfits;
};

class CsvSource final : public Source {
 public:
  CsvSource(const TableSpec& spec, const Names& expected)
      : spec_(spec), file_(spec.source, spec.encoding), quoting_(spec.quotes.value_or(true)) {
    arrow::util::InitializeUTF8();
    title = spec.source;
    fill(max_row_bytes);
    const CsvStart start = find_header(text_, spec, expected);
    const std::filesystem::path name = lower(title).ends_with(".gz") ? title.substr(0, title.size() - 3) : title;
    layout = {text_.substr(0, start.offset), start.delimiter, spec.header, quoting_, spec.encoding, name.extension()};
    done_ = start.offset;
    line_ = start.line;
    header_place = place(line_);
    read_header();
  }

  std::optional<Block> next(const std::vector<std::size_t>& wanted) override {
    if (finished_) return std::nullopt;
    Block block{.prefix = title + ":"};
    const Piece piece = parse(static_cast<int>(headings.size()), arrow::csv::kMaxParserNumRows);
    if (piece.text.empty()) {
      finished_ = true;
      block.columns.resize(wanted.size());
      block.faults = points_.faults();
      return block;
    }
    const std::optional<std::vector<std::int64_t>> breaks = breaks_in_rows(piece);
    if (!breaks) return next(wanted);
    if (rows_ == 0 && !spec_.knows_marks)
      for (std::size_t column = 0; column < headings.size(); ++column)
        piece.each_cell(column, [&](std::size_t row, std::string_view cell, bool) {
          if (row < 1000) points_.sample(trimmed(cell));
        });
    number_rows(piece, *breaks, block);
    done_ += piece.text.size();
    block.storage = piece.parser;
    Names names;
    for (const std::size_t column : wanted) {
      std::vector<Cell>& cells = block.columns.emplace_back(block.size());
      piece.each_cell(column, [&](std::size_t row, std::string_view cell, bool quoted) {
        cells[row] = clean(cell, quoted, block);
      });
      names.push_back(headings[column]);
    }
    drop_blank_rows(piece, block);
    if (!spec_.knows_marks && points_.is_needed(layout.delimiter)) points_.watch(block, names);
    return block;
  }

 private:
  std::string place(std::int64_t line) const { return fmt::format("{}:{}", title, line); }

  /// Has `count` bytes wait to be parsed, or all that are left. The last line gets an end.
  void fill(std::size_t count) {
    if (ended_ || text_.size() - done_ >= count) return;
    text_.erase(0, std::exchange(done_, 0));
    while (text_.size() < count && !ended_) ended_ = !file_.read(text_, piece_bytes);
    if (ended_ && !text_.empty() && !text_.ends_with('\n')) text_ += '\n';
  }

  /// At least one row, unless the file has ended.
  Piece parse(int columns, int most_rows) {
    for (std::size_t size = piece_bytes;; size *= 2) {
      fill(size);
      std::string_view text = std::string_view(text_).substr(done_, size);
      // The other half of this line's end may follow.
      if (text.ends_with('\r')) text.remove_suffix(1);
      Piece piece;
      arrow::csv::ParseOptions options{
          .delimiter = layout.delimiter, .quoting = quoting_, .newlines_in_values = true, .ignore_empty_lines = false};
      options.invalid_row_handler = [&piece](const arrow::csv::InvalidRow& row) {
        piece.misfits.push_back({row.number, row.actual_columns, row.text});
        return arrow::csv::InvalidRowResult::Skip;
      };
      piece.parser = std::make_shared<arrow::csv::BlockParser>(options, columns, 0, most_rows);
      std::uint32_t taken = 0;
      check(piece.parser->Parse(text, &taken));
      piece.text = text.substr(0, taken);
      require_utf8(piece.text);
      if (taken > 0 || text.empty()) return piece;
      if (size < max_row_bytes && (!ended_ || done_ + size < text_.size())) continue;
      const std::string_view line = take_line(text);
      if (line.find('"') == std::string_view::npos || !quoting_)
        throw DataError(place(line_), "a row of a table is longer than the limit of 4 MiB");
      if (!gives_up_quotes(line))
        throw DataError(place(line_), std::string("a cell opens a quote and never closes it; ") + stray_quote_advice);
    }
  }

  void require_utf8(std::string_view text) const {
    if (arrow::util::ValidateUTF8(text)) return;
    std::int64_t line = line_;
    while (arrow::util::ValidateUTF8(take_line(text))) ++line;
    throw DataError(
        place(line),
        "a table is not UTF-8 text; name its encoding for the dataset, as in \"encoding: windows-1252\", or "
        "save it as \"CSV UTF-8\"");
  }

  void read_header() {
    const Piece first = parse(-1, 1);
    Block scratch;
    for (int column = 0; column < first.parser->num_cols(); ++column)
      first.each_cell(column, [&](std::size_t, std::string_view cell, bool quoted) {
        headings.push_back(heading(text_of(clean(cell, quoted, scratch))));
      });
    if (!spec_.header) {
      headings = numbered_headings(headings.size());
      return;
    }
    done_ += first.text.size();
    line_ += breaks_in(first.text);
  }

  /// Arrow sees no quotes after a space, as in `a, "b"`.
  Cell clean(std::string_view text, bool quoted, Block& block) const {
    text = trimmed(text);
    if (quoted || text.size() < 2 || text.front() != '"' || text.back() != '"' || !layout.quotes)
      return Cell::of(Cell::Kind::raw, text);
    std::string inner(trimmed(text.substr(1, text.size() - 2)));
    for (std::size_t at = 0; (at = inner.find("\"\"", at)) != std::string::npos;) inner.erase(++at, 1);
    return block.keep(Cell::Kind::raw, std::move(inner));
  }

  /// Whether each line would be a row, if quotes meant nothing.
  bool are_rows(std::string_view text) const {
    while (!text.empty())
      if (const std::string_view line = take_line(text);
          !line.empty() && std::ranges::count(line, layout.delimiter) + 1 != std::ssize(headings))
        return false;
    return headings.size() > 1;
  }

  /// Programs that separate cells by tabs often quote nothing, and no one types tabs into a cell. So where quotes would
  /// join such rows, they are letters from here on.
  bool gives_up_quotes(std::string_view text) {
    if (!quoting_ || spec_.quotes || layout.delimiter != '\t' || !are_rows(text)) return false;
    quoting_ = false;
    return true;
  }

  /// The line breaks within each row, or none at all. Nothing if the piece must be parsed again.
  std::optional<std::vector<std::int64_t>> breaks_in_rows(const Piece& piece) {
    for (const Piece::Misfit& misfit : piece.misfits)
      if (gives_up_quotes(misfit.text)) return std::nullopt;
    std::vector<std::int64_t> breaks;
    if (piece.text.find('"') == std::string_view::npos || !quoting_) return breaks;
    breaks.resize(piece.parser->num_rows());
    joined_.clear();
    for (std::size_t column = 0; column < headings.size(); ++column) {
      piece.each_cell(column, [&](std::size_t row, std::string_view cell, bool quoted) {
        const std::int64_t count = quoted ? breaks_in(cell) : 0;
        breaks[row] += count;
        if (count == 0 || spec_.quotes) return;
        const std::string alone =
            std::string(column, layout.delimiter).append(cell).append(headings.size() - 1 - column, layout.delimiter);
        // In prose, a space follows each comma.
        const bool prose = cell.find(std::string{layout.delimiter, ' '}) != std::string_view::npos;
        if (!gives_up_quotes(alone) && !prose && cell.find(layout.delimiter) != std::string_view::npos &&
            are_rows(alone))
          joined_.push_back(row);
      });
    }
    return quoting_ ? std::optional(breaks) : std::nullopt;
  }

  void number_rows(const Piece& piece, const std::vector<std::int64_t>& breaks, Block& block) {
    auto misfit = piece.misfits.begin();
    block.lines.reserve(piece.parser->num_rows());
    block.places.reserve(piece.parser->num_rows());
    for (std::int64_t number = 0; number < piece.parser->total_num_rows(); ++number, ++rows_, ++line_) {
      if (misfit != piece.misfits.end() && misfit->number == number) {
        refuse(*misfit, block);
        line_ += breaks_in(misfit++->text);
        continue;
      }
      block.lines.push_back(line_);
      block.places.push_back(rows_);
      if (!breaks.empty()) line_ += breaks[block.size() - 1];
    }
    for (const std::size_t row : breaks.empty() ? std::vector<std::size_t>() : joined_)
      block.faults.emplace_back(
          block.where(row),
          fmt::format("a quoted cell spans lines that look like rows of their own; {}, and otherwise \"quotes: true\"",
                      stray_quote_advice));
  }

  void refuse(const Piece::Misfit& misfit, Block& block) const {
    if (misfit.text.find_first_not_of(std::string{' ', '\t', '\r', '\n', '\x1a', layout.delimiter}) ==
        std::string_view::npos)
      return;
    std::string advice;
    if (quoting_ && are_rows(misfit.text))
      advice = fmt::format("; {}", stray_quote_advice);
    else if (misfit.cells > std::ssize(headings) && headings.size() == 1)
      advice = "; if the header is a title, set \"skip_rows\" for the dataset, and otherwise its \"delimiter\"";
    else if (misfit.cells > std::ssize(headings) && layout.delimiter == ',')
      advice = "; a cell that holds a comma needs quotes, with no space before them";
    block.faults.emplace_back(place(line_),
                              fmt::format("a row has {}, but the {} has {}{}", plural(misfit.cells, "cell"),
                                          spec_.header ? "header" : "first", headings.size(), advice));
  }

  void drop_blank_rows(const Piece& piece, Block& block) const {
    std::vector<bool> filled(block.size());
    std::size_t blank = block.size();
    for (std::size_t column = 0; column < headings.size() && blank > 0; ++column)
      piece.each_cell(column, [&](std::size_t row, std::string_view cell, bool) {
        if (filled[row] || trimmed(cell).empty()) return;
        filled[row] = true;
        --blank;
      });
    if (blank > 0) block.filter(filled);
  }

  const TableSpec& spec_;
  TextFile file_;
  bool quoting_;
  /// What has been read, how much of it has been parsed, and the line and the row that come next.
  std::string text_;
  std::size_t done_ = 0;
  std::int64_t line_ = 0;
  std::int64_t rows_ = 0;
  bool ended_ = false;
  bool finished_ = false;
  /// The rows of the last piece that two stray quotes may have made of several.
  std::vector<std::size_t> joined_;
  PointWatch points_;
};

}  // namespace

std::unique_ptr<Source> open_csv(const TableSpec& spec, const Names& expected) {
  return std::make_unique<CsvSource>(spec, expected);
}

}  // namespace muster::datasets
