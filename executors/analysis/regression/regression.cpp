// The controllers glm and cox.

#include <fmt/format.h>

#include <muster/text.hpp>

#include "formula_option.hpp"
#include "regression/coefficients.hpp"
#include "regression/fitted_model.hpp"
#include "regression/model_cells.hpp"
#include "regression/site_rows.hpp"
#include "small_counts.hpp"

namespace muster::analysis {
namespace {

void check_glm(const Formula& formula) {
  if (formula.time)
    throw formula_error(formula.text, 0, "Surv()", ", which is for the controllers cox and kaplan_meier");
  if (!formula.strata.empty())
    throw formula.error(formula.strata[0].node, "strata()", ", which is for cox; add the column as a term");
  if (formula.terms.empty() && !formula.intercept) throw formula_error(formula.text, formula.right_side, "no term");
}

void check_cox(const Formula& formula) {
  if (!formula.time) throw formula_error(formula.text, 0, "no Surv(time, event)");
  if (formula.terms.empty())
    throw formula_error(formula.text, formula.right_side, "no term", "; for a curve alone, use kaplan_meier");
  for (const Variable& variable : formula.variables)
    if (variable.is_site())
      throw formula.error(variable.node, "the term site",
                          "; take it out, since each site has a baseline hazard of its own");
}

/// The answers to the first task.
class Census {
 public:
  Census(Sites& sites, const Formula& formula, bool masked)
      : formula_(formula),
        cells_(formula),
        results_(sites.ask(task::count)),
        counts_(add_counts(results_, "cells", cells_.size())),
        masked_(masked) {}

  std::string small_part(std::int64_t floor) const { return cells_.small_part(counts_, floor); }
  std::int64_t events() const { return ModelCells::events_in(counts_); }

  /// Those that occur. It says which do not, and which some sites lack.
  Design::Levels levels(Findings& findings) const {
    Design::Levels all(formula_.variables.size());
    for (std::size_t place = 0; place < all.size(); ++place) {
      const Variable& variable = formula_.variables[place];
      const auto own = cells_.levels_in(counts_, place);
      for (std::size_t level = 0; level < own.size(); ++level) {
        const std::string name = variable.name + "=" + variable.levels[level];
        const std::string lacking = sites_without(&own[level] - counts_.data());
        if (own[level] > 0) all[place].push_back(level);
        if (own[level] == 0 && !variable.is_site())
          findings.warn(fmt::format("No row has {}, so it is left out{}.", name,
                                    level == 0 ? ", and the next category that occurs is the reference" : ""));
        else if (!lacking.empty() && !variable.is_site())
          findings.note(
              fmt::format("There is no row with {} at {}, so what the model says of it comes from the other sites.",
                          name, lacking));
      }
      if (all[place].size() == 1)
        findings.warn(fmt::format("All rows have the same {}, so there is nothing to compare it with.", variable.name));
    }
    return all;
  }

  /// Their names, or under masks how many there are. Empty if all sites have rows in the cell.
  std::string sites_without(std::size_t cell) const {
    Names names;
    std::int64_t count = 0;
    for (const Result& result : results_) {
      const std::int64_t own = integers_in(result, "empty", cells_.size())[cell];
      if (own > 0) names.push_back(result.site);
      count += own;
    }
    return count == 0 ? "" : masked_ ? fmt::format("{} of the sites", count) : list_names(names);
  }

 private:
  const Formula& formula_;
  ModelCells cells_;
  std::vector<Result> results_;
  Counts counts_;
  bool masked_;
};

template <bool is_cox>
class Regression final : public Analysis {
 public:
  explicit Regression(Options& options)
      : Analysis(options, is_cox ? "cox" : "glm"),
        formula_(is_cox ? read_formula(options, "Surv(days, died) ~ age + sex", check_cox)
                        : read_formula(options, "disease ~ age + sex", check_glm)),
        by_site_(options.get("by_site", false, "adds each site's own estimates, and their meta-analysis")) {
    model_.intercept = formula_.intercept && !is_cox;
    model_.max_iterations = options.get("max_iterations", model_.max_iterations,
                                        "the most iterations before the fit is given up", {.min = 2, .max = 1000});
    model_.family = Family::cox;
    if (!is_cox) {
      const Names families{"gaussian", "binomial", "poisson"};
      family_ =
          options.choice("family", families,
                         "gaussian for a measurement, binomial for an outcome of no or yes, and poisson for a count");
      model_.family = static_cast<Family>(std::ranges::find(families, family_) - families.begin());
      model_.robust = options.get("robust", false, "takes the errors from the sandwich estimator, HC0");
    }
    if (by_site_ && formula_.uses_site())
      options.reject("by_site", "a site cannot fit a model alone that has the site as a term");
  }

  Names tasks() const override {
    return by_site_ ? Names{task::count, task::sums, task::site_estimate} : Names{task::count, task::sums};
  }
  Names columns() const override { return formula_.columns(); }
  std::unique_ptr<SiteHalf> site_half(const SiteSetup& setup) const override {
    return regression_half(formula_, model_, setup);
  }

 private:
  bool shows_sites() const override { return formula_.uses_site(); }

  std::string method() const override {
    const std::string fitted =
        is_cox ? fmt::format("A Cox model ({}), stratified by site and with Efron's method for ties,", formula_.text)
               : fmt::format("A generalised linear model ({}) of the {} family", formula_.text, family_);
    return fmt::format(
        "{} was fitted to the complete rows by Newton's method on the sites' sums, with {} 95% intervals{}.{}", fitted,
        model_.family == Family::gaussian && !model_.robust ? "Student's" : "Wald's",
        model_.robust ? " from robust (HC0) errors" : "",
        by_site_ ? " Each site's own estimates were combined in a random-effects meta-analysis." : "");
  }

  void check_data(const DataSpec& data) const override {
    const Formula formula = formula_.bound(data, {"one", "another"});
    require_two_outcomes(formula);
    if (model_.family == Family::gaussian && data.categorical.contains(formula.outcome.name))
      throw formula.error(formula.outcome.node, "an outcome with categories", "; set \"family: binomial\"");
    const Design design(formula, Design::all_levels(formula));
    const ModelCells cells(formula);
  }

  void analyse(Sites& sites, const DataSpec& data, Findings& findings) const override {
    const Formula formula = formula_.bound(data, sites.asked());
    findings.fit["formula"] = formula.text;
    if (!is_cox) findings.fit["family"] = family_;
    findings.show(
        fmt::format("{}: {}, {}", findings.name(), formula.text, is_cox ? "Cox, stratified by site" : family_));
    const Census census(sites, formula, is_secure());
    if (const std::string part = hides_sites() ? census.small_part(sites.floor()) : ""; !part.empty())
      throw SitesDeclined(
          fmt::format("in {}, {} has fewer than {} rows at all sites together, which is the highest policy.min_count "
                      "among them; merge "
                      "categories, or take the term out",
                      findings.name(), part, sites.floor()));
    add_events(findings, formula, census);
    const Design::Levels levels = census.levels(findings);
    const Design design(formula, levels);
    const Fit fit(model_, design, sites.rows(), [&](const Request& request) -> std::optional<Sums> {
      const Index size = size_of_sums(request);
      const auto flat = add_wide_sums(sites.ask(task::sums, regression_task(formula, levels, request)), "sums",
                                      Sums::flat_size(size));
      return flat ? std::optional(Sums::of(*flat, size)) : std::nullopt;
    });
    Names terms = design.names();
    if (model_.intercept) terms.insert(terms.begin(), "(Intercept)");
    add_coefficients(findings, model_, terms, fit, sites.rows());
    if (!is_cox && fit.ending == Fit::Ending::converged)
      add_inference(findings, formula, data, levels, model_.family, fit);
    if (by_site_)
      add_site_estimates(findings, model_.family, terms,
                         sites.invite(task::site_estimate, regression_task(formula, levels, {})));
  }

  void add_events(Findings& findings, const Formula& formula, const Census& census) const {
    if (model_.family == Family::gaussian) return;
    const std::int64_t events = census.events();
    if (model_.family != Family::poisson) findings.fit["events"] = events;
    if (!formula.outcome.levels.empty())
      findings.fit["event"] = formula.outcome.name + "=" + formula.outcome.levels.back();
    if (!formula.outcome.levels.empty())
      findings.show("The event is " + findings.fit["event"].get<std::string>() + ".");
    if (const std::string quiet = census.sites_without(0); events == 0)
      findings.warn("No site has any event, so nothing can be estimated.");
    else if (!quiet.empty())
      findings.note(fmt::format("There are no events at {}{}.", quiet,
                                is_cox ? ", so the rows there add nothing to the fit" : ""));
  }

  Formula formula_;
  bool by_site_;
  Fit::Setup model_;
  std::string family_;
};

}  // namespace

void add_regressions(Registry& registry, const TypeTraits& traits) {
  registry.add<Regression<false>>(
      "glm", "Linear, logistic and Poisson regression, with the estimates of the pooled rows.", traits);
  registry.add<Regression<true>>("cox", "Cox regression with Efron's ties, stratified by site.", traits);
}

}  // namespace muster::analysis
