#include "survival/log_rank.hpp"

#include <Eigen/QR>
#include <fmt/format.h>

#include "distributions.hpp"

namespace muster::analysis {

LogRankSums::LogRankSums(const std::vector<Series>& groups)
    : excess(Eigen::VectorXd::Zero(std::ssize(groups))), variance(Eigen::MatrixXd::Zero(excess.size(), excess.size())) {
  std::vector<std::vector<double>> at_risk;
  std::ranges::transform(groups, std::back_inserter(at_risk), at_risk_of);
  Eigen::VectorXd shares(excess.size());
  Eigen::VectorXd events(excess.size());
  for (std::size_t step = 0; step < groups.front().events.size(); ++step) {
    for (Eigen::Index group = 0; group < excess.size(); ++group) {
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
}

LogRankSums::LogRankSums(std::span<const double> flat, Eigen::Index count)
    : excess(Eigen::Map<const Eigen::VectorXd>(flat.data(), count)),
      variance(Eigen::Map<const Eigen::MatrixXd>(flat.data() + count, count, count)) {}

std::vector<double> LogRankSums::flat() const {
  std::vector<double> all(excess.begin(), excess.end());
  all.insert(all.end(), variance.data(), variance.data() + variance.size());
  return all;
}

void add_log_rank(Findings& findings, const LogRankSums& sums, bool stratified_by_site) {
  Eigen::ColPivHouseholderQR<Eigen::MatrixXd> solver;
  solver.setThreshold(1e-10).compute(sums.variance);
  const double statistic = solver.rank() > 0 ? sums.excess.dot(solver.solve(sums.excess)) : NAN;
  const double p = chi_squared_p(statistic, static_cast<double>(solver.rank()));
  findings.fit["log_rank"] = {
      {"statistic", statistic}, {"df", solver.rank()}, {"p_value", p}, {"stratified_by_site", stratified_by_site}};
  if (solver.rank() == 0)
    return findings.note(fmt::format("There is no log-rank test, since no event came while two groups were at risk{}.",
                                     stratified_by_site ? " at one site" : ""));
  findings.show(fmt::format("Log-rank test{}: Chisq = {} on {} degrees of freedom, p = {}",
                            stratified_by_site ? ", stratified by site" : "", shown(statistic), solver.rank(),
                            shown_p(p)));
}

}  // namespace muster::analysis
