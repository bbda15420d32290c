#include "formula/formula.hpp"

#include <cmath>
#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster::analysis {
namespace {

using Terms = std::vector<Term>;
constexpr std::size_t max_terms = 500;

const std::map<std::string, double (*)(double)>& functions() {
  static const std::map<std::string, double (*)(double)> all{{"I", [](double x) { return x; }},
                                                             {"abs", [](double x) { return std::abs(x); }},
                                                             {"exp", [](double x) { return std::exp(x); }},
                                                             {"log", [](double x) { return std::log(x); }},
                                                             {"log10", [](double x) { return std::log10(x); }},
                                                             {"log1p", [](double x) { return std::log1p(x); }},
                                                             {"log2", [](double x) { return std::log2(x); }},
                                                             {"sqrt", [](double x) { return std::sqrt(x); }}};
  return all;
}

bool is_factor_call(const Node& node) { return node.is("factor") || node.is("as.factor") || node.is("C"); }

template <class Visit>
void each_node(const Node& node, const Visit& visit) {
  visit(node);
  for (const Node& part : node.parts) each_node(part, visit);
}

/// Turns the right side of a formula into its terms.
class Expander {
 public:
  explicit Expander(Formula& formula) : formula_(formula) {}

  /// `alone` is true within the formula's outermost sum, where an offset, strata or the intercept can stand.
  Terms expand(const Node& node, bool alone) {
    if (node.kind == Node::Kind::number) {
      set_intercept(node, alone, true);
      return {};
    }
    if (node.is("(") || (node.is("+") && node.parts.size() == 1)) return expand(node.parts[0], alone);
    if (node.is("+")) {
      Terms left = expand(node.parts[0], alone);
      return united(std::move(left), expand(node.parts[1], alone), node);
    }
    if (node.is("-")) return without(node, alone);
    if (node.is(":") || node.is("*")) {
      const Terms left = expand(node.parts[0], false);
      const Terms right = expand(node.parts[1], false);
      return united(node.is("*") ? united(left, right, node) : Terms(), crossed(left, right, node), node);
    }
    if (node.is("^")) return power(node);
    if (node.is("offset") || node.is("strata")) {
      add_special(node, alone);
      return {};
    }
    if (node.kind == Node::Kind::sign)
      throw formula_error(
          formula_.text, node.parts.size() == 2 ? formula_.text.find(node.word, node.parts[0].end) : node.begin,
          fmt::format("\"{}\" between terms", node.word),
          node.is("~")
              ? "; a formula has only one"
              : fmt::format("; {}to compute with it, write I({})",
                            node.is("|") ? "there are no random effects, but site can be a term; "
                            : node.is("/") && node.parts[1].kind == Node::Kind::name ? "for b within a, write a + a:b; "
                                                                                     : "",
                            source(node)));
    return {{place_of(node)}};
  }

  Variable variable(const Node& node) const {
    const Node& inner =
        is_factor_call(node) && node.parts.size() == 1 && node.parts[0].kind == Node::Kind::name ? node.parts[0] : node;
    if (inner.kind == Node::Kind::text)
      throw formula_error(formula_.text, node.begin, "text in quotes", "; write a column's name in backticks");
    each_node(inner, [this](const Node& part) { check_part(part); });
    return {.name = inner.kind == Node::Kind::name ? inner.word : source(inner),
            .node = inner,
            .is_factor = &inner != &node};
  }

 private:
  std::string source(const Node& node) const { return formula_.text.substr(node.begin, node.end - node.begin); }

  void check_part(const Node& part) const {
    if (part.kind == Node::Kind::name && part.word == "." && !part.in_backticks)
      throw formula_.error(part, "a dot for all other columns", "; list them, since sites may have different ones");
    if (part.is(":") || part.is("~")) throw formula_.error(part, fmt::format("\"{}\" inside a calculation", part.word));
    if (part.kind != Node::Kind::call) return;
    if (function_named(part.word) != nullptr) {
      if (part.parts.size() > 1)
        throw formula_.error(part.parts[1], fmt::format("a second argument for {}()", part.word));
      return;
    }
    Names known{"offset", "strata", "Surv", "factor"};
    if (std::ranges::count(known, part.word) > 0 || is_factor_call(part))
      throw formula_.error(part, part.word + "() out of place",
                           "; Surv(time, event) comes before the ~, offset() and strata() stand alone after it, and "
                           "factor() takes a column");
    std::ranges::copy(std::views::keys(functions()), std::back_inserter(known));
    throw formula_.error(part, fmt::format("an unknown function \"{}\"", part.word), suggest(part.word, known));
  }

  void set_intercept(const Node& number, bool alone, bool added) {
    if (!alone || (number.value != 0 && number.value != 1))
      throw formula_.error(number, "a number as a term",
                           "; - 1 removes the intercept, and I() computes, as in I(age / 10)");
    formula_.intercept = (number.value == 1) == added;
  }

  Terms without(const Node& node, bool alone) {
    Terms terms = node.parts.size() == 2 ? expand(node.parts[0], alone) : Terms();
    if (node.parts.back().kind == Node::Kind::number)
      set_intercept(node.parts.back(), alone, false);
    else
      for (const Term& gone : expand(node.parts.back(), false))
        if (std::erase(terms, gone) == 0)
          throw formula_.error(node.parts.back(), "a term taken away that it does not have",
                               fmt::format("; for a difference, write I({})", source(node)));
    return terms;
  }

  Terms power(const Node& node) {
    const Terms base = expand(node.parts[0], false);
    const Node& order = node.parts[1];
    // R reads age^2 as age, and says nothing.
    if (base.size() < 2 || order.kind != Node::Kind::number || order.value < 1 || order.value > 20 ||
        order.value != std::trunc(order.value))
      throw formula_.error(node, "a power that is no (a + b)^2 for interactions",
                           fmt::format("; to compute one, write I({})", source(node)));
    Terms terms = base;
    for (int done = 1; done < order.value; ++done) terms = united(terms, crossed(terms, base, node), node);
    return terms;
  }

  void add_special(const Node& node, bool alone) {
    if (!alone || (node.is("offset") && node.parts.size() > 1))
      throw formula_.error(node, node.word + "() that does not stand alone, with + around it");
    for (const Node& part : node.parts)
      (node.is("offset") ? formula_.offsets : formula_.strata).push_back(variable(part));
  }

  std::size_t place_of(const Node& node) {
    Variable found = variable(node);
    const auto [known, is_new] =
        places_.try_emplace(found.node.key() + (found.is_site() ? "site" : ""), formula_.variables.size());
    if (is_new) formula_.variables.push_back(std::move(found));
    return known->second;
  }

  Terms united(Terms terms, const Terms& more, const Node& node) const {
    for (const Term& term : more)
      if (std::ranges::count(terms, term) == 0) terms.push_back(term);
    if (terms.size() > max_terms) throw formula_.error(node, fmt::format("more than {} terms", max_terms));
    return terms;
  }

  Terms crossed(const Terms& left, const Terms& right, const Node& node) const {
    if (left.size() * right.size() > 4 * max_terms)
      throw formula_.error(node, fmt::format("more than {} terms", max_terms));
    Terms terms;
    for (const Term& one : left)
      for (const Term& other : right) terms.emplace_back(one).insert(other.begin(), other.end());
    return united({}, terms, node);
  }

  Formula& formula_;
  std::map<std::string, std::size_t> places_;
};

/// Holds a formula's names against the job's `data`.
class Binder {
 public:
  Binder(const Formula& formula, const DataSpec& data, const Names& sites)
      : formula_(formula), data_(data), sites_(sites), listed_(data.columns) {
    std::ranges::copy(std::views::keys(data.categorical), std::back_inserter(listed_));
  }

  void bind(Variable& variable, bool may_be_category) const {
    const Node& node = variable.node;
    if (may_be_category && variable.is_site()) {
      variable.levels = sites_;
    } else if (may_be_category && is_category(node)) {
      variable.levels = data_.categorical.at(node.word);
    } else if (variable.is_factor && !is_category(node)) {
      throw unlisted(node);
    } else {
      check_number(node);
      const Node* inner = &node;
      while (inner->is("I") || inner->is("(")) inner = inner->parts.data();
      if (may_be_category && is_logical(*inner)) variable.levels = {"FALSE", "TRUE"};
    }
  }

 private:
  bool is_category(const Node& node) const {
    return node.kind == Node::Kind::name && data_.categorical.contains(node.word);
  }

  InputError unlisted(const Node& name) const {
    check_spelling(name);
    return formula_.error(
        name, fmt::format("the categories of \"{}\"", name.word),
        fmt::format(", and the job does not list them; add data: {{categorical: {{{}: [FIRST, SECOND]}}}}", name.word));
  }

  /// The job need not list the columns that are numbers, so only a near miss can be told here. A name of one or two
  /// letters is near too many others.
  void check_spelling(const Node& name) const {
    if (name.in_backticks || std::ranges::count(listed_, name.word) > 0) return;
    if (const std::string meant = nearest_spelling(name.word, listed_); meant.size() > 2)
      throw formula_.error(name, fmt::format("\"{}\"", name.word),
                           fmt::format("; did you mean \"{}\"? If not, write it in backticks", meant));
  }

  void check_number(const Node& node) const {
    if (node.kind == Node::Kind::text)
      throw formula_.error(node, "text in a calculation", "; compare a column with it, as in sex == \"M\"");
    if (is_category(node) || Variable{.node = node}.is_site())
      throw formula_.error(node, fmt::format("\"{}\" as a number", node.word), ", and that has categories");
    if (node.kind == Node::Kind::name) check_spelling(node);
    for (const int side : {0, 1}) {
      if (!node.is("==") && !node.is("!=")) break;
      const Node& column = node.parts[side];
      const Node& other = node.parts[1 - side];
      if (column.kind != Node::Kind::name || (other.kind != Node::Kind::text && other.kind != Node::Kind::number))
        continue;
      if (!is_category(column) && other.kind == Node::Kind::text) throw unlisted(column);
      if (!is_category(column)) continue;
      const Names& levels = data_.categorical.at(column.word);
      if (std::ranges::count(levels, other.word) == 0)
        throw formula_.error(other, fmt::format("\"{}\", which is no category of \"{}\",", other.word, column.word),
                             suggest(other.word, levels));
      return;
    }
    for (const Node& part : node.parts) check_number(part);
  }

  const Formula& formula_;
  const DataSpec& data_;
  const Names& sites_;
  Names listed_;
};

}  // namespace

double (*function_named(const std::string& name))(double) {
  return functions().contains(name) ? functions().at(name) : nullptr;
}

bool is_logical(const Node& node) { return node.kind == Node::Kind::sign && node.word.find_first_of("<>=!&|") == 0; }

Formula::Formula(std::string written) : text(std::move(written)) {
  const Node root = parse_formula(text);
  if (!root.is("~"))
    throw formula_error(text, text.size(), "no ~", "; write the outcome first, as in disease ~ age + sex");
  Expander expander(*this);
  const Node& left = root.parts[0];
  right_side = text.find('~', left.end);
  if (left.is("Surv") && left.parts.size() != 2)
    throw error(left, "a Surv() that is not Surv(time, event)", "; late entry and times that vary are not supported");
  if (left.is("Surv")) time = expander.variable(left.parts[0]);
  outcome = expander.variable(time ? left.parts[1] : left);
  terms = expander.expand(root.parts[1], true);
  std::ranges::stable_sort(terms, {}, &Term::size);
  for (const Variable& variable : variables)
    if (variable.node.key() == outcome.node.key()) throw error(variable.node, "its outcome among its terms");
  if (columns().empty()) throw error(left, "no column");
}

Formula Formula::bound(const DataSpec& data, const Names& sites) const {
  Formula copy = *this;
  const Binder binder(*this, data, sites);
  binder.bind(copy.outcome, !outcome.is_site());
  if (copy.time) binder.bind(*copy.time, false);
  for (Variable& variable : copy.variables) binder.bind(variable, true);
  for (Variable& variable : copy.offsets) binder.bind(variable, false);
  // Sites need not agree on strata, so their categories need not be listed.
  for (Variable& variable : copy.strata)
    if (variable.node.kind != Node::Kind::name) binder.bind(variable, true);
  return copy;
}

Names Formula::columns(bool with_outcome) const {
  Names names;
  const auto add = [&](const Variable& variable) {
    each_node(variable.node, [&](const Node& node) {
      if (node.kind == Node::Kind::name && (node.word != "site" || node.in_backticks) &&
          std::ranges::count(names, node.word) == 0)
        names.push_back(node.word);
    });
  };
  if (with_outcome && time) add(*time);
  if (with_outcome) add(outcome);
  for (const auto* list : {&variables, &offsets, &strata}) std::ranges::for_each(*list, add);
  return names;
}

bool Formula::uses_site() const { return std::ranges::any_of(variables, &Variable::is_site); }

std::string Formula::name_of(const Term& term) const {
  return fmt::to_string(
      fmt::join(term | std::views::transform([this](std::size_t place) { return variables[place].name; }), ":"));
}

}  // namespace muster::analysis
