#include "regression/model_cells.hpp"

#include <fmt/format.h>

#include "small_counts.hpp"

namespace muster::analysis {

ModelCells::ModelCells(const Formula& formula) : formula_(formula), size_(2 * (formula.variables.size() + 1)) {
  constexpr std::size_t max_cells = 100'000;
  std::vector<Term> terms = formula.terms;
  for (std::size_t place = 0; place < formula.variables.size(); ++place)
    terms.insert(terms.begin() + static_cast<std::ptrdiff_t>(place), Term{place});
  for (Term& term : terms) {
    std::erase_if(term, [&](std::size_t place) { return formula.variables[place].levels.empty(); });
    if (term.empty() || std::ranges::count(tables_, term, &Table::variables) > 0) continue;
    Table& table = tables_.emplace_back(term, size_);
    for (const std::size_t place : term) {
      table.size *= formula.variables[place].levels.size();
      if (table.size > max_cells - size_)
        throw formula.error(formula.variables[place].node, fmt::format("more than {} cells of categories", max_cells));
    }
    size_ += table.size;
  }
}

Counts ModelCells::count(const Frame& frame, std::int64_t floor) const {
  Counts counts(size_);
  for (std::size_t place = 0; place <= frame.variables.size(); ++place) {
    if (place > 0 && !formula_.variables[place - 1].levels.empty()) continue;
    const Values& values = place == 0 ? frame.outcome : frame.variables[place - 1];
    counts[2 * place] = std::ssize(values) - std::ranges::count(values, 0.0);
    counts[(2 * place) + 1] = std::ssize(values) - std::ranges::count(values, 1.0);
    // The total would give away how many rows of a measurement happen to be 0 or 1, which no rule needs.
    if (std::ranges::any_of(values, [](double value) { return value != 0 && value != 1; }))
      for (std::int64_t& count : std::span(counts).subspan(2 * place, 2))
        if (std::ssize(values) - count < floor) count = std::ssize(values);
  }
  for (const Table& table : tables_) {
    std::vector<std::size_t> cells(frame.size());
    for (const std::size_t place : table.variables)
      for (std::size_t row = 0; row < cells.size(); ++row)
        cells[row] = (cells[row] * formula_.variables[place].levels.size()) +
                     static_cast<std::size_t>(frame.variables[place][row]);
    for (const std::size_t cell : cells) ++counts[table.first + cell];
  }
  return counts;
}

std::string ModelCells::small_part(const Counts& counts, std::int64_t floor) const {
  const auto found = std::ranges::find_if(counts, [floor](std::int64_t count) { return is_small(count, floor); });
  if (found == counts.end()) return {};
  const auto cell = static_cast<std::size_t>(found - counts.begin());
  for (const Table& table : tables_)
    if (cell >= table.first && cell < table.first + table.size)
      return fmt::format("a {} of \"{}\"", table.variables.size() == 1 ? "category" : "cell",
                         formula_.name_of(table.variables));
  return fmt::format("one side of \"{}\"", cell < 2 ? formula_.outcome.name : formula_.variables[(cell / 2) - 1].name);
}

std::span<const std::int64_t> ModelCells::levels_in(const Counts& counts, std::size_t variable) const {
  const auto table = std::ranges::find(tables_, Term{variable}, &Table::variables);
  return table == tables_.end() ? std::span<const std::int64_t>()
                                : std::span(counts).subspan(table->first, table->size);
}

}  // namespace muster::analysis
