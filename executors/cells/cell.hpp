#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <memory>

#include <muster/error.hpp>

#include "cells/short_number.hpp"
#include "cells/words.hpp"

namespace muster::datasets {

/// One cell of a table. Its text belongs to its Block.
struct Cell {
  enum class Kind : std::uint8_t {
    missing,
    // These four are as the file has them, so the dataset's Notation applies.
    raw,
    whole,
    real,
    /// A float32, whose 0.1 is not a double's.
    single,
    // These three are settled: they are never missing, and a number in the text has a decimal point.
    text,
    number,
    date,
  };

  static Cell of(Kind kind, std::string_view text) {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is kept beside it.
    return text.empty() ? Cell() : Cell{kind, static_cast<std::uint32_t>(text.size()), {.letters = text.data()}};
  }
  static Cell of(Kind kind, double number) { return std::isnan(number) ? Cell() : Cell{kind, 0, {.real = number}}; }
  bool has_text() const { return kind == Kind::raw || kind == Kind::text; }
  std::string_view text() const { return {held.letters, size}; }

  Kind kind = Kind::missing;
  std::uint32_t size = 0;
  union {
    const char* letters;
    std::int64_t whole;
    double real;
  } held{};
};

/// What stands for a missing cell. A mark such as -999 matches by value, so also as -999.0 or as a workbook's number.
class Marks {
 public:
  Marks() = default;
  explicit Marks(Names marks);
  const Names& words() const { return words_; }
  bool has(std::string_view text) const;
  bool has(double number) const;
  bool has_numbers() const { return !numbers_.empty(); }

 private:
  Names words_;
  std::vector<double> numbers_;
};

/// How a dataset writes its numbers and its missing cells.
struct Notation {
  char decimal = '.';
  /// Empty for none.
  std::string thousands;
  Marks na;

  /// What the cell says as a number, whether or not that marks it as missing. NaN if it is empty.
  std::optional<double> literal(const Cell& cell) const;
  /// NaN if the cell is missing, and nothing if it is no number.
  [[gnu::always_inline]] std::optional<double> number_of(const Cell& cell) const {
    const auto unless_marked = [this](double number) { return na.has_numbers() && na.has(number) ? NAN : number; };
    if (cell.kind == Cell::Kind::raw)
      if (const double number = short_number(cell.text(), decimal); !std::isnan(number)) return unless_marked(number);
    if (cell.kind == Cell::Kind::single || cell.kind == Cell::Kind::real) return unless_marked(cell.held.real);
    return any_number_of(cell);
  }
  bool is_missing(const Cell& cell) const { return is_marked(cell, na); }
  bool is_marked(const Cell& cell, const Marks& marks) const;
  /// The cell's place among the words. A word of the list is found even if it would mark a missing cell.
  std::optional<std::int64_t> place_in(const Vocabulary& words, const Cell& cell) const;
  /// For text that is no number: the option that would make it one. Empty if there is none.
  std::string other_notation(std::string_view text) const;
  /// The same as the end of "the column holds ...", with general advice where no option helps.
  std::string why_no_number(std::string_view text) const;

 private:
  std::optional<double> any_number_of(const Cell& cell) const;
};

std::string text_of(const Cell& cell);
/// As in `it is "x"`, for the part of a DataError that stays at the site.
std::string quoted_cell(const Cell& cell);
/// Whether `mark` could divide thousands in this text, as the point does in 150.000.
bool is_grouped(std::string_view text, char mark);

/// Some rows of a table, by column.
struct Block {
  std::size_t size() const { return lines.size(); }
  std::string where(std::size_t row) const { return prefix + std::to_string(lines[row]); }
  Cell keep(Cell::Kind kind, std::string text) { return Cell::of(kind, texts.emplace_back(std::move(text))); }
  /// Drops the rows that are not wanted. A column may be empty.
  void filter(const std::vector<bool>& wanted);

  std::vector<std::vector<Cell>> columns;
  /// As in "train.csv:", before a row's line.
  std::string prefix;
  std::vector<std::int64_t> lines;
  /// Each row's place below the header, from 0, with blank rows counted.
  std::vector<std::int64_t> places;
  /// Of rows that could not be read, and are left out.
  std::vector<DataError> faults;
  /// What the cells' text lies in.
  std::shared_ptr<const void> storage;
  std::deque<std::string> texts;
};

/// Many short texts, in a fraction of the memory that strings would take.
class Texts {
 public:
  void push_back(std::string_view text) { ends_.push_back(letters_.append(text).size()); }
  std::string_view at(std::size_t index) const {
    const std::size_t begin = index == 0 ? 0 : ends_.at(index - 1);
    return std::string_view(letters_).substr(begin, ends_.at(index) - begin);
  }
  std::size_t size() const { return ends_.size(); }
  bool empty() const { return ends_.empty(); }

 private:
  std::string letters_;
  std::deque<std::size_t> ends_;
};

}  // namespace muster::datasets
