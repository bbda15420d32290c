#include "survival/curve.hpp"

#include <bit>

#include <fmt/format.h>

#include "distributions.hpp"
#include "small_counts.hpp"

namespace muster::analysis {
namespace {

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

/// With all of its digits, an estimate would show the order of the events and censorings that a row has merged.
double as_printed(double share, std::int64_t at_risk) {
  const double scale = at_risk < 100 ? 100 : 1000;
  return std::round(share * scale) / scale;
}

}  // namespace

std::vector<double> at_risk_of(const Series& series) {
  std::vector<double> at_risk(series.events.size() + 1);
  for (std::size_t step = series.events.size(); step-- > 0;)
    at_risk[step] = at_risk[step + 1] + series.events[step] + series.censored[step];
  return at_risk;
}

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
    double survival = 1;
    for (std::int64_t at_risk = total.events + total.censored; const CurveRow& row : rows) {
      const std::size_t at = std::min(row.step, curve.survival.size() - 1);
      const auto shown_at = [&](const std::vector<double>& shares) {
        return floor > 1 ? as_printed(shares[at], at_risk) : shares[at];
      };
      survival = std::min(survival, shown_at(curve.survival));
      file.push_back({series.group, time_of(static_cast<double>(row.step)), count_cell(at_risk), count_cell(row.events),
                      count_cell(row.censored), number_cell(survival), number_cell(shown_at(curve.low)),
                      number_cell(shown_at(curve.high))});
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
}

}  // namespace muster::analysis
