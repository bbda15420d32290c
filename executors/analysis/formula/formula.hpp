#pragma once

#include <optional>
#include <set>

#include <muster/dataset.hpp>

#include "formula/syntax.hpp"

namespace muster::analysis {

/// What has one value in each row: a column, the site, or an expression such as log(chol).
struct Variable {
  bool is_site() const { return node.kind == Node::Kind::name && node.word == "site" && !node.in_backticks; }

  std::string name;
  Node node;
  /// Its categories, of which the first is the reference. Empty for a number.
  Names levels;
  /// It is written in factor(), so it must have some.
  bool is_factor = false;
};

/// The places of its variables: one for `age`, and two for `age:sex`.
using Term = std::set<std::size_t>;

/// A formula such as `disease ~ age * sex`, with R's meaning. All of its methods throw formula_error.
struct Formula {
  explicit Formula(std::string written);

  /// With the categories of the job's `data`, and with these sites as those of the variable `site`.
  Formula bound(const DataSpec& data, const Names& sites) const;
  /// The table's columns that it reads, each once.
  Names columns(bool with_outcome = true) const;
  bool uses_site() const;
  std::string name_of(const Term& term) const;
  InputError error(const Node& at, const std::string& what, const std::string& advice = {}) const {
    return formula_error(text, at.begin, what, advice);
  }

  std::string text;
  /// Where its ~ is.
  std::size_t right_side = 0;
  /// For Surv(time, event), this is the event.
  Variable outcome;
  std::optional<Variable> time;
  std::vector<Variable> variables;
  /// Those with fewer variables come first.
  std::vector<Term> terms;
  bool intercept = true;
  std::vector<Variable> offsets;
  std::vector<Variable> strata;
};

/// The function of one number that a formula can call by this name. Null if there is none.
double (*function_named(const std::string& name))(double);
/// Whether it compares, or joins comparisons.
bool is_logical(const Node& node);

}  // namespace muster::analysis
