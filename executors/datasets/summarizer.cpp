#include "summarizer.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "cells/dates.hpp"
#include "row_hash.hpp"

namespace muster::datasets {
namespace {

constexpr std::size_t most_codes = 12;
/// Whether a column looks like dates or like identifiers is judged by this many cells.
constexpr std::size_t sample_size = 10'000;

template <class Codes, class Key>
void count_code(std::optional<Codes>& codes, const Key& key) {
  if (!codes) return;
  if (const auto found = codes->find(key); found != codes->end())
    ++found->second;
  else if (codes->size() < most_codes)
    codes->emplace(key, 1);
  else
    codes.reset();
}

}  // namespace

Summarizer::Summarizer(const TableSpec& spec, const Table& table,
                       const std::vector<std::pair<std::string, std::size_t>>& columns)
    : spec_(spec), title_(table.title()) {
  const Names open = table.names(Table::For::job);
  const Names all = table.names(Table::For::site);
  for (const auto& [name, slot] : columns)
    columns_.push_back(
        {slot,
         {.name = name,
          .is_private = !spec.columns.empty() && std::ranges::count(open, name) == 0,
          .least = HUGE_VAL,
          .most = -HUGE_VAL,
          .date_formats = {iso_date, "%d.%m.%Y", "%Y.%m.%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y",
                           "%d-%b-%Y", "%d%b%Y", "%d %b %Y", "%d.%m.%y", "%d/%m/%y", "%m/%d/%y", "%d-%b-%y"}}});
  std::ranges::stable_sort(columns_, {},
                           [&](const Watched& column) { return std::ranges::find(all, column.summary.name); });
}

void Summarizer::Watched::add_text(std::string_view text, const Notation& notation) {
  count_code(text_codes, text);
  if (++texts > sample_size) return;
  std::erase_if(summary.date_formats, [&](const std::string& format) { return !parse_date(text, format); });
  const Notation other{.decimal = notation.decimal == '.' ? ',' : '.'};
  summary.has_other_decimals = summary.has_other_decimals ||
                               (!is_grouped(text, other.decimal) && other.literal(Cell::of(Cell::Kind::raw, text)));
}

std::uint64_t Summarizer::Watched::add(const Cell& cell, const Notation& notation) {
  const auto number = notation.number_of(cell);
  if (number && std::isnan(*number)) return 0;
  const std::uint64_t hash = number ? scattered(std::bit_cast<std::uint64_t>(*number + 0.0) + 1) : hash_of(cell.text());
  if (numbers + texts < sample_size) sample.insert(hash);
  if (!number) {
    add_text(cell.text(), notation);
    return hash;
  }
  ++numbers;
  dates += cell.kind == Cell::Kind::date ? 1 : 0;
  has_fractions = has_fractions || *number != std::trunc(*number);
  summary.least = std::min(summary.least, *number);
  summary.most = std::max(summary.most, *number);
  summary.mean += *number;
  count_code(number_codes,
             cell.kind == Cell::Kind::single && number_codes ? as_written(static_cast<float>(*number)) : *number);
  return hash;
}

void Summarizer::add(const Block& block) {
  const std::size_t first = hashes_.size();
  hashes_.resize(first + block.size());
  for (Watched& column : columns_) {
    for (std::size_t row = 0; row < block.size(); ++row) {
      hashes_[first + row] =
          scattered(hashes_[first + row] + column.add(block.columns[column.slot][row], spec_.notation) + 1);
      if (column.texts > 0 && column.first_text.empty())
        column.first_text = fmt::format("{}: the column \"{}\" has text among its numbers ({})", block.where(row),
                                        column.summary.name, quoted_cell(block.columns[column.slot][row]));
    }
  }
}

void Summarizer::Watched::settle(std::size_t rows) {
  using Kind = ColumnSummary::Kind;
  const std::size_t present = numbers + texts;
  summary.missing = rows - present;
  summary.mean /= static_cast<double>(numbers);
  const bool has_strays = numbers > 0 && text_codes && text_codes->size() <= 3;
  summary.kind = present == 0                    ? Kind::empty
                 : dates > 0                     ? Kind::date
                 : has_strays || numbers > texts ? Kind::number
                                                 : Kind::text;
  if (numbers > 0 || texts == 0) summary.date_formats.clear();
  summary.is_distinct = present >= 20 && !has_fractions && 100 * sample.size() >= 98 * std::min(present, sample_size);
  if (has_strays) summary.strays.insert(text_codes->begin(), text_codes->end());
  if (!text_codes || !number_codes || dates > 0) return;
  summary.codes.insert(text_codes->begin(), text_codes->end());
  for (const auto& [number, count] : *number_codes) summary.codes[fmt::to_string(number)] = count;
}

TableSummary Summarizer::finish(const Table::Counts& counts) {
  TableSummary summary{title_, counts.read, counts.left_out, counts.undecided};
  const std::size_t rows = hashes_.size();
  std::ranges::sort(hashes_);
  summary.duplicates = columns_.empty() ? 0 : std::ranges::unique(hashes_).size();
  for (Watched& column : columns_) {
    column.settle(rows);
    if (column.summary.kind == ColumnSummary::Kind::empty && rows > 0)
      summary.doubts.push_back(fmt::format("{}: the column \"{}\" is empty", title_, column.summary.name));
    if (column.summary.has_other_decimals)
      summary.doubts.push_back(
          fmt::format("{}: the column \"{}\" has numbers with the other decimal mark; set \"decimal\" for the dataset",
                      title_, column.summary.name));
    else if (column.summary.kind == ColumnSummary::Kind::number && column.texts > 0)
      summary.doubts.push_back(fmt::format("{}, in {}; if that marks a missing cell, list it under \"na\"",
                                           column.first_text, plural(column.texts, "row")));
    summary.columns.push_back(std::move(column.summary));
  }
  if (spec_.notation.na.has(0.0))
    summary.doubts.emplace_back(
        "site.yml: the dataset's \"na\" makes every 0 of every column missing; for one column, give it its own, as in "
        "columns: {chol: {na: [0]}}");
  return summary;
}

}  // namespace muster::datasets
