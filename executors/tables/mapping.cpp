#include "mapping.hpp"

#include <chrono>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "cells/dates.hpp"

namespace muster::datasets {
namespace {

/// With two digits for the year, 55 is taken for 2055.
bool lies_in_future(double date) {
  return date >
         static_cast<double>(
             std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()).time_since_epoch().count() + 366);
}

}  // namespace

Mapping::Mapping(const TableSpec& spec, const Source& source, Problems& problems)
    : spec_(spec), source_(source), problems_(problems) {
  if (!spec.where.empty()) where_ = of_expression(spec.where, "the dataset's \"where\"", spec.columns.size());
}

std::size_t Mapping::of_place(std::size_t heading) {
  const auto [found, is_new] = headings_.try_emplace(heading, steps_.size());
  if (is_new) {
    steps_.emplace_back();
    wanted_.push_back(heading);
  }
  return found->second;
}

std::optional<std::size_t> Mapping::of_heading(const std::string& name, const std::string& purpose) {
  const Names& headings = source_.headings;
  const auto place = find_heading(headings, name);
  if (place && std::ranges::count(headings, headings[*place]) == 1) return of_place(*place);
  const auto numbers =
      std::ranges::count_if(headings, [](const std::string& cell) { return parse_number(cell).has_value(); });
  if (place)
    problems_.add(source_.header_place, "a table has two columns " + purpose,
                  fmt::format("both are \"{}\"", headings[*place]));
  else if (2 * numbers >= std::ssize(headings) && spec_.header)
    problems_.add(source_.header_place,
                  fmt::format("a table has no column {}, and its first row looks like data; set \"header: false\" "
                              "for the dataset, and name the columns #0, #1 and so on under \"columns\"",
                              purpose));
  else
    problems_.add(source_.header_place, "a table has no column " + purpose,
                  (purpose == fmt::format("\"{}\"", name)
                       ? ""
                       : fmt::format("it looks for \"{}\"{}; ", name,
                                     purpose.starts_with("for") ? ", since only single quotes make a text" : "")) +
                      suggest(name, headings).substr(2));
  return std::nullopt;
}

std::optional<std::size_t> Mapping::of_expression(const std::string& text, const std::string& subject,
                                                  std::size_t visible) {
  Step step;
  try {
    step.expression = std::make_unique<Expression>(text, subject, spec_.notation, problems_);
  } catch (const DataError& fault) {
    problems_.add(fault);
    return std::nullopt;
  }
  Names above;
  for (const MappedColumn& entry : std::span(spec_.columns).first(visible)) above.push_back(entry.name);
  for (const Operand& operand : step.expression->operands()) {
    const auto entry = find_heading(above, operand.name);
    const auto input = entry ? of_entry(*entry) : of_heading(operand.name, "for " + subject);
    if (!input) return std::nullopt;
    step.inputs.push_back(*input);
  }
  steps_.push_back(std::move(step));
  return steps_.size() - 1;
}

std::optional<std::size_t> Mapping::of_entry(std::size_t place) {
  if (entries_.contains(place)) return entries_.at(place);
  const MappedColumn& entry = spec_.columns[place];
  auto step = entry.sql.empty() ? of_heading(entry.from, fmt::format("\"{}\"", entry.name))
                                : of_expression(entry.sql, fmt::format("the \"sql\" of \"{}\"", entry.name), place);
  if (step && !(entry.na.words().empty() && entry.codes.empty() && entry.date.empty())) {
    steps_.push_back({.entry = &entry, .inputs = {*step}, .codes = Vocabulary(entry.codes)});
    step = steps_.size() - 1;
  }
  return entries_[place] = step;
}

void Mapping::convert(const Step& step, std::vector<Cell>& cells, const Block& block) {
  const MappedColumn& entry = *step.entry;
  const Notation& notation = spec_.notation;
  const bool short_year = entry.date.find("%y") != std::string::npos;
  for (std::size_t row = 0; row < cells.size(); ++row) {
    Cell& cell = cells[row];
    if (notation.is_marked(cell, entry.na)) cell = {};
    if (const auto code = entry.codes.empty() ? std::nullopt : notation.place_in(step.codes, cell))
      cell = Cell::of(Cell::Kind::text, entry.meanings[*code]);
    if (entry.date.empty() || notation.is_missing(cell)) continue;
    const std::string text = text_of(cell);
    auto date = parse_date(text, entry.date);
    // A workbook's or a database's own dates have no format.
    if (!date && cell.kind == Cell::Kind::text) date = parse_date(text);
    if (!date)
      problems_.add(block.where(row),
                    fmt::format("the column \"{}\" holds what is no date in the format of its \"date\"", entry.name),
                    fmt::format("{}, and the format is \"{}\"", quoted_cell(cell), entry.date));
    else if (short_year && cell.kind != Cell::Kind::text && lies_in_future(*date))
      problems_.add(
          block.where(row),
          fmt::format("the column \"{}\" holds a year of two digits that would lie in the future; export it with "
                      "four, or add the century by \"sql\"",
                      entry.name),
          quoted_cell(cell));
    cell = Cell::of(Cell::Kind::date, date.value_or(NAN));
  }
}

void Mapping::work_out(std::size_t place, Block& block) {
  if (block.columns[place].size() == block.size()) return;
  const Step& step = steps_[place];
  for (const std::size_t input : step.inputs) work_out(input, block);
  block.columns[place] =
      step.expression ? step.expression->evaluate(block, step.inputs) : block.columns[step.inputs.front()];
  if (step.entry != nullptr) convert(step, block.columns[place], block);
}

void Mapping::filter(Block& block, Table::Counts& counts) {
  work_out(*where_, block);
  std::vector<bool> wanted(block.size());
  for (std::size_t row = 0; row < wanted.size(); ++row) {
    const Cell& cell = block.columns[*where_][row];
    const auto truth = cell.has_text() ? parse_answer(cell.text()) : spec_.notation.literal(cell);
    if (!truth)
      problems_.add(block.where(row), "the dataset's \"where\" gives text, and must be true or false",
                    quoted_cell(cell));
    wanted[row] = truth && !std::isnan(*truth) && *truth != 0;
    counts.left_out += wanted[row] ? 0 : 1;
    counts.undecided += cell.kind == Cell::Kind::missing ? 1 : 0;
  }
  block.filter(wanted);
}

void Mapping::apply(Block& block, const std::vector<std::size_t>& steps, Table::Counts& counts) {
  counts.read += block.size();
  std::vector<std::vector<Cell>> columns(steps_.size());
  for (std::size_t slot = 0; slot < wanted_.size(); ++slot)
    columns[headings_.at(wanted_[slot])] = std::move(block.columns[slot]);
  block.columns = std::move(columns);
  // The rows that are left out, such as a line of totals, need not suit the other columns.
  if (where_) filter(block, counts);
  for (const std::size_t step : steps) work_out(step, block);
}

}  // namespace muster::datasets
