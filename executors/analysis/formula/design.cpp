#include "formula/design.hpp"

#include <numeric>

#include <fmt/format.h>

namespace muster::analysis {

Design::Levels Design::all_levels(const Formula& formula) {
  Levels levels;
  for (const Variable& variable : formula.variables) {
    std::vector<std::size_t>& own = levels.emplace_back(variable.levels.size());
    std::iota(own.begin(), own.end(), 0);
  }
  return levels;
}

Design::Design(const Formula& formula, const Levels& levels) {
  // Cox's baseline takes the intercept's place.
  bool has_constant = formula.intercept || formula.time;
  for (auto term = formula.terms.begin(); term != formula.terms.end(); ++term) {
    std::vector<Column> own{{.term = formula.name_of(*term)}};
    bool is_constant = false;
    for (const std::size_t place : *term) {
      const Variable& variable = formula.variables[place];
      Term others = *term;
      others.erase(place);
      // A reference is left out where an earlier term already stands for it.
      const bool has_reference =
          others.empty() ? has_constant : std::any_of(formula.terms.begin(), term, [&](const Term& earlier) {
            return std::ranges::includes(earlier, others);
          });
      is_constant = others.empty() && !has_reference && !variable.levels.empty();
      std::vector<std::optional<std::size_t>> choices(variable.levels.empty() ? 1 : 0);
      for (std::size_t at = has_reference ? 1 : 0; at < levels[place].size(); ++at)
        choices.emplace_back(levels[place][at]);
      if (columns_.size() + (own.size() * choices.size()) > max_columns)
        throw formula.error(variable.node, fmt::format("more than {} coefficients", max_columns));
      std::vector<Column> wider;
      for (const auto level : choices) {
        for (Column column : own) {
          column.name +=
              (column.parts.empty() ? "" : ":") + variable.name + (level ? "=" + variable.levels[*level] : "");
          column.parts.emplace_back(place, level);
          wider.push_back(std::move(column));
        }
      }
      own = std::move(wider);
    }
    has_constant = has_constant || is_constant;
    for (Column& column : own) {
      if (is_constant) constant_.push_back(size());
      columns_.push_back(std::move(column));
    }
  }
}

Names Design::names() const {
  Names names;
  std::ranges::transform(columns_, std::back_inserter(names), &Column::name);
  return names;
}

void Design::fill(const Frame& frame, Eigen::Index column, std::size_t first, Eigen::Ref<Eigen::VectorXd> out) const {
  out.setOnes();
  for (const auto& [variable, level] : columns_[column].parts) {
    const Eigen::Map<const Eigen::ArrayXd> values(frame.variables[variable].data() + first, out.size());
    if (level)
      out.array() *= (values == static_cast<double>(*level)).cast<double>();
    else
      out.array() *= values;
  }
}

}  // namespace muster::analysis
