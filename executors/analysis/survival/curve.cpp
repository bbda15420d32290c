#include "survival/curve.hpp"

#include <bit>

#include <Eigen/QR>
#include <fmt/format.h>

#include "distributions.hpp"
#include "small_counts.hpp"

namespace muster::analysis {
namespace {

/// For each step, those who have not left before it.
std::vector<double> at_risk_of(const Series& series) {
  std::vector<double> at_risk(series.events.size() + 1);
  for (std::size_t step = series.events.size(); step-- > 0;)
    at_risk[step] = at_risk[step + 1] + series.events[step] + series.censored[step];
  return at_risk;
}

/// Kaplan and Meier's estimate at the end of each step, with Greenwood's variance and the log-log interval.
struct Curve {
  explicit Curve(const Series& series) {
    const std::vector<double> at_risk = at_risk_of(series);
    const double factor = interval_factor();
    double share = 1;
    double variance = 0;
    for (std::size_t step = 0; step < series.events.size(); ++step) {
      if (const double events = series.events[step]; events > 0) {
        const double survivors = at_risk[step + 1] + series.censored[step];
        share *= survivors / at_risk[step];
        variance += events / (at_risk[step] * survivors);
      }
      const double power = share > 0 && share < 1 ? std::exp(factor * std::sqrt(variance) / std::log(share)) : NAN;
      survival.push_back(share);
      low.push_back(std::isnan(power) ? NAN : std::pow(share, 1 / power));
      high.push_back(std::isnan(power) ? NAN : std::pow(share, power));
    }
  }

  std::vector<double> survival;
  std::vector<double> low;
  std::vector<double> high;
};

/// The step at which a curve falls to a half. As in R, where it rests at a half that is the middle of the stretch.
double median_of(const std::vector<double>& curve, double last_step) {
  constexpr double tolerance = 1e-9;
  const auto reaches = std::ranges::find_if(curve, [](double value) { return value <= 0.5 + tolerance; });
  const auto passes = std::ranges::find_if(curve, [](double value) { return value < 0.5 - tolerance; });
  if (reaches == curve.end()) return NAN;
  return (static_cast<double>(reaches - curve.begin()) +
          (passes != curve.end() ? static_cast<double>(passes - curve.begin()) : last_step)) /
         2;
}

struct CurveRow {
  std::size_t step = 0;
  std::int64_t events = 0;
  std::int64_t censored = 0;
};

/// Steps are merged until their events and their censorings are each none, or at least `floor`.
std::vector<CurveRow> rows_of(const Series& series, std::int64_t floor) {
  const Counts events = rounded(series.events);
  const Counts censored = rounded(series.censored);
  const auto is_short = [floor](const CurveRow& row) {
    return is_small(row.events, floor) || is_small(row.censored, floor);
  };
  std::vector<CurveRow> rows;
  for (std::size_t step = 0; step < events.size(); ++step) {
    if (events[step] + censored[step] == 0) continue;
    if (rows.empty() || !is_short(rows.back())) rows.emplace_back();
    rows.back() = {step, rows.back().events + events[step], rows.back().censored + censored[step]};
  }
  for (; rows.size() > 1 && is_short(rows.back()); rows.pop_back()) {
    CurveRow& before = rows[rows.size() - 2];
    before = {rows.back().step, before.events + rows.back().events, before.censored + rows.back().censored};
  }
  // The longest time is one patient's, unless many share it.
  if (CurveRow& last = rows.back(); events[last.step] + censored[last.step] < floor) {
    const std::size_t round = std::max<std::size_t>(std::bit_floor(last.step) / 8, 2);
    last.step = ((last.step / round) + 1) * round;
  }
  return rows;
}

Json log_rank(const std::vector<Series>& groups) {
  const auto count = std::ssize(groups);
  std::vector<std::vector<double>> at_risk;
  std::ranges::transform(groups, std::back_inserter(at_risk), at_risk_of);
  Eigen::VectorXd excess = Eigen::VectorXd::Zero(count);
  Eigen::MatrixXd variance = Eigen::MatrixXd::Zero(count, count);
  Eigen::VectorXd shares(count);
  Eigen::VectorXd events(count);
  for (std::size_t step = 0; step < groups.front().events.size(); ++step) {
    for (std::ptrdiff_t group = 0; group < count; ++group) {
      shares[group] = at_risk[group][step];
      events[group] = groups[group].events[step];
    }
    const double all = shares.sum();
    if (events.sum() == 0 || all <= 1) continue;
    shares /= all;
    excess += events - (events.sum() * shares);
    variance += events.sum() * (all - events.sum()) / (all - 1) *
                (Eigen::MatrixXd(shares.asDiagonal()) - (shares * shares.transpose()));
  }
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> solver;
  solver.setThreshold(1e-10).compute(variance);
  const double statistic = solver.rank() > 0 ? excess.dot(solver.solve(excess)) : NAN;
  return {{"statistic", statistic},
          {"df", solver.rank()},
          {"p_value", chi_squared_p(statistic, static_cast<double>(solver.rank()))}};
}

}  // namespace

void add_curves(Findings& findings, const std::vector<Series>& groups, double step, std::int64_t floor) {
  const auto time_of = [step](double steps) { return std::isnan(steps) ? "" : fmt::format("{:.12g}", steps * step); };
  Grid file{{"group", "time", "at_risk", "events", "censored", "survival", "conf_low", "conf_high"}};
  Grid table{{"", "n", "events", "median", "0.95LCL", "0.95UCL"}};
  findings.fit["groups"] = Json::object();
  for (const Series& series : groups) {
    const Curve curve(series);
    const std::vector<CurveRow> rows = rows_of(series, floor);
    CurveRow total;
    for (const CurveRow& row : rows) total = {row.step, total.events + row.events, total.censored + row.censored};
    for (std::int64_t at_risk = total.events + total.censored; const CurveRow& row : rows) {
      const std::size_t at = std::min(row.step, curve.survival.size() - 1);
      file.push_back({series.group, time_of(static_cast<double>(row.step)), count_cell(at_risk), count_cell(row.events),
                      count_cell(row.censored), number_cell(curve.survival[at]), number_cell(curve.low[at]),
                      number_cell(curve.high[at])});
      at_risk -= row.events + row.censored;
    }
    Json& own = findings.fit["groups"][series.group] = {{"n", total.events + total.censored}, {"events", total.events}};
    table.push_back({series.group, own["n"].dump(), own["events"].dump()});
    for (const auto& [key, values] :
         {std::pair("median", &curve.survival), {"median_low", &curve.low}, {"median_high", &curve.high}}) {
      const std::string time = time_of(median_of(*values, static_cast<double>(total.step)));
      own[key] = time.empty() ? Json() : Json::parse(time);
      table.back().push_back(time.empty() ? "NA" : time);
    }
  }
  findings.add_csv("curve.csv", file);
  findings.show(table);
  if (groups.size() < 2) return;
  const Json& test = findings.fit["log_rank"] = log_rank(groups);
  findings.show(fmt::format("Log-rank test: Chisq = {} on {} degrees of freedom, p = {}", shown(test["statistic"]),
                            test["df"].dump(), shown_p(test["p_value"])));
}

}  // namespace muster::analysis
