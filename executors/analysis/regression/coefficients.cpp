#include "regression/coefficients.hpp"

#include <numbers>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "distributions.hpp"
#include "sums/sums.hpp"

namespace muster::analysis {
namespace {

/// Wald's test and interval.
struct Estimate {
  Estimate(double estimate, double standard_error, std::optional<double> freedom = {})
      : value(estimate),
        error(standard_error),
        p(p_value(value / error, freedom)),
        low(value - (interval_factor(freedom) * error)),
        high(value + (interval_factor(freedom) * error)) {}

  static Names header(Names start, Family family) {
    start.insert(start.end(), {"estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high"});
    if (family != Family::gaussian) start.insert(start.end(), {"ratio", "ratio_low", "ratio_high"});
    return start;
  }
  Names cells(Names start, Family family) const {
    for (const double number : {value, error, value / error, p, low, high}) start.push_back(number_cell(number));
    for (const double number : {value, low, high})
      if (family != Family::gaussian) start.push_back(number_cell(std::exp(number)));
    return start;
  }
  /// The ratio with its interval, or for a linear model the interval alone.
  Names shown_interval(Family family) const {
    if (family == Family::gaussian) return {shown(low), shown(high)};
    return {shown(std::exp(value)), shown(std::exp(low)), shown(std::exp(high))};
  }

  double value;
  double error;
  double p;
  double low;
  double high;
};

Names interval_header(Family family) {
  if (family == Family::gaussian) return {"2.5 %", "97.5 %"};
  return {family == Family::binomial ? "Odds ratio"
          : family == Family::cox    ? "Hazard ratio"
                                     : "Rate ratio",
          "2.5 %", "97.5 %"};
}

const char* stars(double p) { return p < 0.001 ? "***" : p < 0.01 ? "** " : p < 0.05 ? "*  " : p < 0.1 ? ".  " : ""; }

void extend(Names& row, const Names& more) { row.insert(row.end(), more.begin(), more.end()); }

Names flagged(const Names& terms, const std::vector<bool>& flags) {
  Names names;
  for (std::size_t place = 0; place < terms.size(); ++place)
    if (flags[place]) names.push_back(terms[place]);
  return names;
}

void add_sentences(Findings& findings, const Fit::Setup& model, const Names& terms, const Fit& fit) {
  const Names aliased = flagged(terms, fit.aliased);
  const Names infinite = flagged(terms, fit.infinite);
  findings.fit.update({{"converged", fit.ending == Fit::Ending::converged},
                       {"iterations", fit.iterations},
                       {"aliased", aliased},
                       {"separated", infinite}});
  if (!aliased.empty())
    findings.warn(fmt::format(
        "There is no estimate for {}: it is aliased, which means that it {}follows from the terms before it.",
        list_names(aliased, 40),
        model.family == Family::cox ? "is the same for all at risk in a site or stratum, or " : "is constant or "));
  if (fit.ending == Fit::Ending::separated)
    findings.warn(
        fmt::format("The data are separated: some of the terms tell the outcome for certain in some rows, so there is "
                    "no finite estimate for {}. "
                    "Merge categories, or take a term out.",
                    infinite.empty() ? "a combination of them" : list_names(infinite, 40)));
  if (fit.ending == Fit::Ending::not_converged)
    findings.warn(fmt::format(
        "The fit did not converge in {}, so there are no estimates. {}", plural(fit.iterations, "iteration"),
        fit.iterations == model.max_iterations ? "Raise max_iterations, or simplify the formula."
                                               : "Look for extreme values, or simplify the formula."));
}

void add_figures(Findings& findings, const Fit::Setup& model, const Fit& fit, double rows) {
  const auto rank = static_cast<double>(fit.rank);
  const double deviance = fit.ending == Fit::Ending::not_converged ? NAN : fit.deviance;
  // As in R, a linear model's variance counts as a parameter.
  const bool linear = model.family == Family::gaussian;
  const double likelihood =
      linear ? -rows / 2 * (std::log(2 * std::numbers::pi * deviance / rows) + 1) : fit.saturated - (deviance / 2);
  const double aic = (2 * (rank + (linear ? 1 : 0))) - (2 * likelihood);
  findings.fit.update({{"log_likelihood", likelihood}, {"deviance", deviance}, {"aic", aic}});
  if (model.family == Family::cox) {
    const double statistic = fit.null_deviance - deviance;
    findings.fit["likelihood_ratio"] = {
        {"statistic", statistic}, {"df", fit.rank}, {"p_value", chi_squared_p(statistic, rank)}};
    findings.show(fmt::format("Likelihood ratio test = {} on {} df, p = {}; events: {}; AIC: {}", shown(statistic),
                              fit.rank, shown_p(chi_squared_p(statistic, rank)), findings.fit["events"].dump(),
                              shown(aic, 5)));
    return;
  }
  findings.fit.update({{"df_residual", static_cast<std::int64_t>(rows - rank)},
                       {"dispersion", fit.dispersion},
                       {"robust", model.robust}});
  findings.show(fmt::format("Residual deviance: {} on {} degrees of freedom; AIC: {}; iterations: {}{}",
                            shown(deviance, 5), rows - rank, shown(aic, 5), fit.iterations,
                            model.robust ? "; robust errors (HC0)" : ""));
}

/// DerSimonian and Laird's random effects.
struct MetaAnalysis {
  explicit MetaAnalysis(const std::vector<Estimate>& sites) : freedom(static_cast<double>(sites.size()) - 1) {
    const auto sum = [&](const auto& term) {
      double total = 0;
      for (const Estimate& site : sites) total += term(1 / ((site.error * site.error) + tau2), site.value);
      return total;
    };
    const auto weights = [&] { return sum([](double weight, double) { return weight; }); };
    const auto mean = [&] { return sum([](double weight, double value) { return weight * value; }) / weights(); };
    q = sum([fixed = mean()](double weight, double value) { return weight * (value - fixed) * (value - fixed); });
    tau2 = std::max(
        0.0, (q - freedom) / (weights() - (sum([](double weight, double) { return weight * weight; }) / weights())));
    i2 = q > freedom ? (q - freedom) / q : 0;
    pooled = {mean(), 1 / std::sqrt(weights())};
  }

  double freedom;
  double q = 0;
  double tau2 = 0;
  double i2 = 0;
  Estimate pooled{NAN, NAN};
};

}  // namespace

void add_coefficients(Findings& findings, const Fit::Setup& model, const Names& terms, const Fit& fit,
                      std::int64_t rows) {
  const bool linear = model.family == Family::gaussian;
  Grid file{Estimate::header({"term"}, model.family)};
  Grid table{{"", "Estimate", "Std. Error", linear ? "t value" : "z value", linear ? "Pr(>|t|)" : "Pr(>|z|)", ""}};
  extend(table.front(), interval_header(model.family));
  for (Index place = 0; place < fit.estimates.size(); ++place) {
    const Estimate one(fit.estimates[place], fit.errors[place],
                       linear ? std::optional<double>(rows - fit.rank) : std::nullopt);
    file.push_back(one.cells({terms[place]}, model.family));
    table.push_back(
        {terms[place], shown(one.value), shown(one.error), shown(one.value / one.error), shown_p(one.p), stars(one.p)});
    extend(table.back(), one.shown_interval(model.family));
  }
  findings.add_csv("coefficients.csv", file);
  findings.show(table);
  add_figures(findings, model, fit, static_cast<double>(rows));
  add_sentences(findings, model, terms, fit);
}

void add_site_estimates(Findings& findings, Family family, const Names& terms, const std::vector<Result>& results) {
  Grid by_site{Estimate::header({"site", "term"}, family)};
  std::vector<std::vector<Estimate>> by_term(terms.size());
  for (const Result& result : results) {
    const std::vector<double> both = reals_in(result, "estimates", 2 * terms.size());
    Names lacking;
    for (std::size_t place = 0; place < terms.size(); ++place) {
      const Estimate one(both[place], both[terms.size() + place]);
      by_site.push_back(one.cells({result.site, terms[place]}, family));
      if (std::isfinite(one.p))
        by_term[place].push_back(one);
      else
        lacking.push_back(terms[place]);
    }
    if (!lacking.empty())
      findings.note(fmt::format("The rows of {} alone give no estimate for {}.", result.site, list_names(lacking, 40)));
  }
  Grid file{Estimate::header({"term", "sites"}, family)};
  extend(file.front(), {"tau2", "i2", "q", "q_p_value"});
  Grid table{{"Random effects", "Sites", "Estimate", "Std. Error", "I2"}};
  extend(table.front(), interval_header(family));
  for (std::size_t place = 0; place < terms.size(); ++place) {
    const auto meta = by_term[place].size() > 1 ? std::optional(MetaAnalysis(by_term[place])) : std::nullopt;
    const Estimate pooled = meta ? meta->pooled : Estimate(NAN, NAN);
    const std::string count = std::to_string(by_term[place].size());
    file.push_back(pooled.cells({terms[place], count}, family));
    extend(file.back(), meta ? Names{number_cell(meta->tau2), number_cell(meta->i2), number_cell(meta->q),
                                     number_cell(chi_squared_p(meta->q, meta->freedom))}
                             : Names(4));
    table.push_back({terms[place], count, shown(pooled.value), shown(pooled.error),
                     meta ? fmt::format("{:.0f}%", 100 * meta->i2) : "NA"});
    extend(table.back(), pooled.shown_interval(family));
    if (!meta) findings.note("A meta-analysis of a term needs estimates from at least two sites.");
  }
  findings.add_csv("sites.csv", by_site);
  findings.add_csv("meta_analysis.csv", file);
  findings.show(table);
}

}  // namespace muster::analysis
