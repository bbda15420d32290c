#include "cox.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace muster::boosting {

RiskSets::RiskSets(std::span<const float> labels, std::span<const float> weights)
    : labels_(labels), weights_(weights), order_(labels.size()) {
  const auto time_of = [&](std::uint32_t row) { return std::abs(labels[row]); };
  std::iota(order_.begin(), order_.end(), 0);
  std::ranges::stable_sort(order_, {}, time_of);
  for (std::size_t place = 0; place < order_.size(); ++place) {
    const std::uint32_t row = order_[place];
    if (place == 0 || time_of(row) != time_of(order_[place - 1])) times_.push_back({});
    times_.back().end = place + 1;
    times_.back().events += labels[row] > 0 ? weights[row] : 0;
  }
}

std::vector<double> RiskSets::at_risk(std::span<const float> risks) const {
  std::vector<double> sums(times_.size());
  double sum = 0;
  for (std::size_t time = times_.size(), place = order_.size(); time-- > 0; sums[time] = sum)
    for (; place > (time == 0 ? 0 : times_[time - 1].end); --place)
      sum += static_cast<double>(risks[order_[place - 1]]) * weights_[order_[place - 1]];
  return sums;
}

std::vector<Slope> RiskSets::slopes(std::span<const float> risks) const {
  const std::vector<double> sums = at_risk(risks);
  std::vector<Slope> all(order_.size());
  double hazard = 0;
  double squares = 0;
  for (std::size_t time = 0, place = 0; time < times_.size(); ++time) {
    if (times_[time].events > 0) {
      hazard += times_[time].events / sums[time];
      squares += times_[time].events / (sums[time] * sums[time]);
    }
    for (; place < times_[time].end; ++place) {
      const std::uint32_t row = order_[place];
      const double risk = risks[row];
      all[row] = {
          static_cast<float>(((risk * hazard) - (labels_[row] > 0 ? 1 : 0)) * weights_[row]),
          static_cast<float>(std::max(risk * (hazard - (risk * weights_[row] * squares)), 0.0) * weights_[row])};
    }
  }
  return all;
}

double RiskSets::loss(std::span<const float> risks) const {
  const std::vector<double> sums = at_risk(risks);
  double total = 0;
  for (std::size_t time = 0, place = 0; time < times_.size(); ++time)
    for (; place < times_[time].end; ++place)
      if (const std::uint32_t row = order_[place]; labels_[row] > 0 && weights_[row] > 0)
        total += weights_[row] * std::log(sums[time] / risks[row]);
  return total;
}

}  // namespace muster::boosting
