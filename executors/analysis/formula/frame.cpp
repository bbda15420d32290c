#include "formula/frame.hpp"

#include <cmath>

#include <fmt/format.h>

namespace muster::analysis {
namespace {

using Operation = double (*)(double, double);

Operation operation_of(const std::string& sign) {
  static const std::map<std::string, Operation> all{
      {"+", [](double a, double b) { return a + b; }},
      {"-", [](double a, double b) { return a - b; }},
      {"*", [](double a, double b) { return a * b; }},
      {"/", [](double a, double b) { return a / b; }},
      {"^", [](double a, double b) { return std::pow(a, b); }},
      {"<", [](double a, double b) { return a < b ? 1.0 : 0; }},
      {">", [](double a, double b) { return a > b ? 1.0 : 0; }},
      {"<=", [](double a, double b) { return a <= b ? 1.0 : 0; }},
      {">=", [](double a, double b) { return a >= b ? 1.0 : 0; }},
      {"==", [](double a, double b) { return a == b ? 1.0 : 0; }},
      {"!=", [](double a, double b) { return a != b ? 1.0 : 0; }},
      {"&", [](double a, double b) { return a != 0 && b != 0 ? 1.0 : 0; }},
      {"|", [](double a, double b) { return a != 0 || b != 0 ? 1.0 : 0; }}};
  return all.at(sign);
}

class Evaluator {
 public:
  /// Fills in the `rows` that have all of the columns.
  Evaluator(const Names& names, const Split& table, std::vector<std::int64_t>& rows) {
    std::vector<bool> lacking(table.size());
    for (const std::string& name : names) {
      const Values& values = (columns_[name] = table.column(name)).values;
      for (std::size_t row = 0; row < values.size(); ++row)
        if (std::isnan(values[row])) lacking[row] = true;
    }
    for (std::size_t row = 0; row < lacking.size(); ++row)
      if (!lacking[row]) rows.push_back(static_cast<std::int64_t>(row));
    size_ = rows.size();
    for (auto& [name, column] : columns_) {
      for (std::size_t kept = 0; kept < size_; ++kept) column.values[kept] = column.values[rows[kept]];
      column.values.resize(size_);
    }
  }

  const Values& codes(const std::string& name) const { return columns_.at(name).values; }

  /// Call it for all that will be evaluated. A column's last use then takes it, and needs no copy.
  void expect(const Node& node) {
    if (node.kind == Node::Kind::name) ++uses_[node.word];
    for (const Node& part : node.parts) expect(part);
  }

  Values numbers(const Node& node) {
    if (node.kind == Node::Kind::name) {
      TableColumn& column = columns_.at(node.word);
      return numbers_of(--uses_.at(node.word) == 0 ? std::move(column) : TableColumn(column), node.word);
    }
    Values values(node.kind == Node::Kind::number ? size_ : 0, node.value);
    if (node.kind == Node::Kind::number) return values;
    if (node.parts.size() == 2) return combined(node);
    values = numbers(node.parts[0]);
    const auto function = function_named(node.word);
    for (double& value : values) {
      if (function != nullptr) value = function(value);
      if (node.is("-")) value = -value;
      if (node.is("!") && !std::isnan(value)) value = value == 0 ? 1 : 0;
    }
    return values;
  }

 private:
  Values combined(const Node& node) {
    const Operation operation = operation_of(node.word);
    for (const int side : {0, 1}) {
      const Node& name = node.parts[side];
      const Node& constant = node.parts[1 - side];
      if (name.kind != Node::Kind::name || !(node.is("==") || node.is("!=")) || constant.kind == Node::Kind::name)
        continue;
      const auto& [codes, levels] = columns_.at(name.word);
      const auto level = std::ranges::find(levels, constant.word);
      if (level == levels.end()) continue;
      Values values = codes;
      for (double& value : values) value = operation(value, static_cast<double>(level - levels.begin()));
      return values;
    }
    Values values = numbers(node.parts[0]);
    std::ranges::transform(values, numbers(node.parts[1]), values.begin(),
                           [&](double a, double b) { return std::isnan(a) || std::isnan(b) ? NAN : operation(a, b); });
    return values;
  }

  std::map<std::string, TableColumn> columns_;
  std::map<std::string, int> uses_;
  std::size_t size_ = 0;
};

}  // namespace

Values numbers_of(TableColumn column, const std::string& name) {
  if (column.levels.empty()) return std::move(column.values);
  throw DataError(
      "the dataset",
      fmt::format("the column \"{}\" holds text; list its categories under data.categorical in the job, or the mark "
                  "of a missing cell under \"na\" for the dataset",
                  name),
      fmt::format("one is \"{:.100}\"", column.levels.front()));
}

void require_zero_or_one(const Values& values, const std::string& name, const std::string& advice) {
  const auto other =
      std::ranges::find_if(values, [](double value) { return value != 0 && value != 1 && !std::isnan(value); });
  if (other != values.end())
    throw DataError("the dataset", fmt::format("\"{}\" has other values than 0 and 1, or no and yes; {}", name, advice),
                    fmt::format("one is {}", *other));
}

Frame::Frame(const Formula& formula, const Split& table, const std::string& site, Purpose purpose) {
  const bool fits = purpose == Purpose::fit;
  Names names = formula.columns(fits);
  if (!fits && formula.uses_site()) names.emplace_back("site");
  Evaluator evaluator(names, table, rows);
  evaluator.expect(formula.outcome.node);
  if (formula.time) evaluator.expect(formula.time->node);
  for (const auto* list : {&formula.variables, &formula.offsets, &formula.strata})
    for (const Variable& variable : *list) evaluator.expect(variable.node);
  const auto values_of = [&](const Variable& variable) {
    if (variable.is_site() && fits)
      return Values(size(), static_cast<double>(std::ranges::find(variable.levels, site) - variable.levels.begin()));
    if (variable.node.kind == Node::Kind::name && !variable.levels.empty()) return evaluator.codes(variable.node.word);
    Values values = evaluator.numbers(variable.node);
    if (const auto odd = std::ranges::find_if_not(values, [](double value) { return std::isfinite(value); });
        fits && odd != values.end())
      throw DataError(fmt::format("the row \"{}\"", table.id(rows[odd - values.begin()])),
                      fmt::format("{} is no finite number in some rows, as with the logarithm of 0", variable.name));
    return values;
  };
  if (fits) outcome = values_of(formula.outcome);
  if (formula.time) time = values_of(*formula.time);
  if (const auto early = std::ranges::find_if(time, [](double value) { return value < 0; }); early != time.end())
    throw DataError(fmt::format("the row \"{}\"", table.id(rows[early - time.begin()])),
                    fmt::format("the time {} is negative in some rows", formula.time->name));
  if (formula.time && formula.outcome.levels.empty())
    require_zero_or_one(outcome, formula.outcome.name, "say which is the event, as in Surv(time, status == 2)");
  for (const Variable& variable : formula.variables) variables.push_back(values_of(variable));
  for (const Variable& variable : formula.offsets) {
    offset.resize(size());
    std::ranges::transform(offset, values_of(variable), offset.begin(), std::plus());
  }
  for (const Variable& variable : formula.strata) {
    if (variable.is_site()) continue;
    const Values values =
        variable.node.kind == Node::Kind::name ? evaluator.codes(variable.node.word) : values_of(variable);
    strata.resize(size());
    std::map<std::pair<std::size_t, double>, std::size_t> numbers;
    for (std::size_t row = 0; row < size(); ++row)
      strata[row] = numbers.try_emplace({strata[row], values[row]}, numbers.size()).first->second;
  }
}

}  // namespace muster::analysis
