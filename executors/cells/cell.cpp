#include "cells/cell.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include <muster/options.hpp>

#include "cells/dates.hpp"

namespace muster::datasets {
namespace {

using Kind = Cell::Kind;

/// The length of the thousands' mark that begins `text`, or 0. Programs differ in which space or apostrophe they write.
std::size_t mark_length(std::string_view text, std::string_view mark) {
  if (mark == " " && text.starts_with("\u00a0")) return 2;
  if ((mark == " " && text.starts_with("\u202f")) || (mark == "'" && text.starts_with("\u2019"))) return 3;
  return text.starts_with(mark) ? mark.size() : 0;
}

std::size_t digits_in(std::string_view text) { return std::min(text.find_first_not_of("0123456789"), text.size()); }

std::optional<double> parse_marked(std::string_view text, char decimal, std::string_view thousands) {
  std::string plain;
  if (text.starts_with("\u2212") || text.starts_with('-')) {
    plain = "-";
    text.remove_prefix(text.starts_with('-') ? 1 : 3);
  }
  std::size_t digits = digits_in(text);
  for (bool first = true; !thousands.empty(); first = false) {
    const std::size_t mark = mark_length(text.substr(digits), thousands);
    if (mark == 0 && (first || digits == 3)) break;
    // In India the groups before the last have two digits.
    if (mark == 0 || digits > 3 || digits < (first ? 1U : 2U) || (first && text.starts_with('0'))) return std::nullopt;
    plain += text.substr(0, digits);
    text.remove_prefix(digits + mark);
    digits = digits_in(text);
  }
  if (decimal != '.' && text.find('.') != std::string_view::npos) return std::nullopt;
  std::ranges::replace(plain += text, decimal, '.');
  return parse_number(plain);
}

}  // namespace

Marks::Marks(Names marks) : words_(std::move(marks)) {
  for (const std::string& mark : words_)
    if (const auto number = parse_marked(mark, mark.find(',') == std::string::npos ? '.' : ',', {});
        number && std::isalpha(static_cast<unsigned char>(mark.front())) == 0)
      numbers_.push_back(*number);
}

bool Marks::has(std::string_view text) const { return std::ranges::count(words_, text) > 0; }

bool Marks::has(double number) const {
  // A Parquet file's column can hold f32 values.
  return std::ranges::any_of(numbers_,
                             [&](double mark) { return number == mark || number == static_cast<float>(mark); });
}

std::optional<double> Notation::literal(const Cell& cell) const {
  switch (cell.kind) {
    case Kind::missing: return NAN;
    case Kind::whole: return static_cast<double>(cell.held.whole);
    case Kind::text: return parse_number(cell.text());
    case Kind::raw:
      if (const double number = short_number(cell.text(), decimal); !std::isnan(number)) return number;
      if (decimal == '.')
        if (const auto number = parse_number(cell.text())) return number;
      return parse_marked(cell.text(), decimal, thousands);
    default: return cell.held.real;
  }
}

std::optional<double> Notation::any_number_of(const Cell& cell) const {
  const auto number = literal(cell);
  if (cell.kind >= Kind::text) return number;
  return (number ? na.has(*number) : na.has(cell.text())) ? NAN : number;
}

bool Notation::is_marked(const Cell& cell, const Marks& marks) const {
  if (cell.kind == Kind::missing) return true;
  if (&marks == &na && cell.kind >= Kind::text) return false;
  if (cell.has_text() && marks.has(cell.text())) return true;
  const auto number = marks.words().empty() ? std::nullopt : literal(cell);
  return number && marks.has(*number);
}

std::optional<std::int64_t> Notation::place_in(const Vocabulary& words, const Cell& cell) const {
  if (cell.kind == Kind::missing) return std::nullopt;
  if (cell.has_text()) return words.find(cell.text(), literal(cell));
  return words.find(text_of(cell),
                    cell.kind == Kind::single ? as_written(static_cast<float>(cell.held.real)) : literal(cell));
}

std::string Notation::other_notation(std::string_view text) const {
  const char other = decimal == '.' ? ',' : '.';
  const bool as_decimals = parse_marked(text, other, {}).has_value();
  if (as_decimals && is_grouped(text, other))
    return fmt::format(
        "a number with \"{0}\", which may mark decimals or thousands; set decimal: \"{0}\" or thousands: "
        "\"{0}\" for the dataset",
        other);
  if (as_decimals)
    return fmt::format("a number with \"{0}\" before its decimals; set decimal: \"{0}\" for the dataset", other);
  for (const char mark : {decimal, other})
    for (const std::string_view group : {",", ".", " ", "'"})
      if (group.front() != mark && parse_marked(text, mark, group))
        return fmt::format("a number with its thousands marked; set {}thousands: \"{}\" for the dataset",
                           mark == decimal ? "" : fmt::format("decimal: \"{}\" and ", mark), group);
  return {};
}

std::string Notation::why_no_number(std::string_view text) const {
  if (std::string option = other_notation(text); !option.empty()) return option;
  if (parse_date(text)) return "a date; to read it as days, give the column a \"date\" under the dataset's \"columns\"";
  return "what is not a number; write numbers as in -1200.5, or list its categories under data.categorical in the job, "
         "or the mark of a missing cell under \"na\" for the dataset, or replace it by the column's \"values\" or "
         "\"sql\"";
}

std::string text_of(const Cell& cell) {
  switch (cell.kind) {
    case Kind::missing: return {};
    case Kind::raw:
    case Kind::text: return std::string(cell.text());
    case Kind::whole: return std::to_string(cell.held.whole);
    case Kind::single: return fmt::to_string(static_cast<float>(cell.held.real));
    case Kind::date: return date_text(cell.held.real);
    default: return fmt::to_string(cell.held.real);
  }
}

std::string quoted_cell(const Cell& cell) { return fmt::format("it is \"{:.100}\"", text_of(cell)); }

bool is_grouped(std::string_view text, char mark) {
  return text.find(mark) != std::string_view::npos &&
         text.find_first_not_of(std::string("-0123456789") + mark) == std::string_view::npos &&
         parse_marked(text, mark == '.' ? ',' : '.', {&mark, 1});
}

void Block::filter(const std::vector<bool>& wanted) {
  const auto compact = [&](auto& values) {
    std::size_t kept = 0;
    for (std::size_t row = 0; row < values.size(); ++row)
      if (wanted[row]) values[kept++] = values[row];
    values.resize(kept);
  };
  std::ranges::for_each(columns, compact);
  compact(lines);
  compact(places);
}

}  // namespace muster::datasets
