#include <cmath>
#include <map>
#include <mutex>
#include <numbers>

#include <fmt/format.h>

#include <muster/privacy.hpp>
#include <muster/record_privacy.hpp>

namespace muster {
namespace {

const std::vector<double>& renyi_orders() {
  static const auto orders = [] {
    std::vector<double> all;
    for (int tenths = 11; tenths < 110; ++tenths) all.push_back(tenths / 10.0);
    for (int order = 11; order < 64; ++order) all.push_back(order);
    for (int order = 64; order <= 4096; order *= 2) all.insert(all.end(), {1.0 * order, 1.5 * order});
    return all;
  }();
  return orders;
}

std::string epsilon_help(const std::string& scope) {
  return "the cost to one record " + scope + "; or give noise_multiplier";
}

double log_of_sum(double log_one, double log_other) {
  return std::max(log_one, log_other) + std::log1p(std::exp(-std::abs(log_one - log_other)));
}

/// The Rényi divergence of one noised sum with a record from that without it. That is log(A) / (order - 1), where A is
/// the mean of (1 - rate + rate * exp((2z - 1) / (2 * variance)))^order over z from N(0, variance).
double divergence_of(double rate, double deviation, double order) {
  const double variance = deviation * deviation;
  // Sampling can only lower it. With so little noise, the grid below would be too fine to be worth it.
  if (rate == 1 || deviation < 0.1) return order / (2 * variance);
  // The integrand's peaks lie from 0 to `order`. It is so smooth that at this spacing a plain sum is exact to rounding.
  const double spacing = std::min(deviation, variance) / 2;
  const auto points = static_cast<std::int64_t>((order + (24 * deviation)) / spacing);
  const double log_absent = std::log1p(-rate);
  const double log_present = std::log(rate);
  double top = -HUGE_VAL;
  double sum = 0;
  for (std::int64_t point = 0; point <= points; ++point) {
    const double z = (static_cast<double>(point) * spacing) - (12 * deviation);
    const double term =
        (order * log_of_sum(log_absent, log_present + ((z - 0.5) / variance))) - (z * z / (2 * variance));
    sum = term > top ? (sum * std::exp(top - term)) + 1 : sum + std::exp(term - top);
    top = std::max(top, term);
  }
  return std::max(top + std::log(sum * spacing / std::sqrt(2 * std::numbers::pi * variance)), 0.0) / (order - 1);
}

/// By order. A ledger asks for the same ones in every round.
std::vector<double> divergences_of(const RecordNoise& noise) {
  static std::mutex mutex;
  static std::map<std::pair<double, double>, std::vector<double>> known;
  const std::scoped_lock lock(mutex);
  if (known.size() > 4096) known.clear();
  std::vector<double>& all = known[{noise.rate, noise.multiplier}];
  if (all.empty())
    std::ranges::transform(renyi_orders(), std::back_inserter(all),
                           [&](double order) { return divergence_of(noise.rate, noise.multiplier, order); });
  return all;
}

}  // namespace

double record_epsilon(std::span<const RecordNoise> noises, double delta) {
  if (std::ranges::all_of(noises, [](const RecordNoise& noise) { return noise.rate == 1; })) {
    double mu_squared = 0;
    for (const RecordNoise& noise : noises)
      mu_squared += static_cast<double>(noise.steps) / (noise.multiplier * noise.multiplier);
    return gaussian_epsilon(std::sqrt(mu_squared), delta);
  }
  // From a divergence to epsilon, by Proposition 12 of Canonne, Kamath and Steinke (2020).
  std::vector<double> epsilons = renyi_orders();
  for (double& order : epsilons) order = std::log1p(-1 / order) - (std::log(delta * order) / (order - 1));
  for (const RecordNoise& noise : noises)
    for (std::size_t place = 0; const double divergence : divergences_of(noise))
      epsilons[place++] += static_cast<double>(noise.steps) * divergence;
  return std::max(std::ranges::min(epsilons), 0.0);
}

double multiplier_for(double epsilon, RecordNoise noise) {
  const auto suffices = [&](double multiplier) {
    noise.multiplier = multiplier;
    return record_epsilon({&noise, 1}, noise.delta) <= epsilon;
  };
  // The answer is a number of four digits, over this.
  double scale = 1e4;
  while (!suffices(1e4 / scale)) {
    scale /= 10;
    if (scale < 1e-5) throw Error(fmt::format("no noise can keep to an epsilon as small as {:g}", epsilon));
  }
  int too_low = 0;
  int enough = 10'000;
  while (enough - too_low > 1) {
    const int middle = (too_low + enough) / 2;
    (suffices(middle / scale) ? enough : too_low) = middle;
  }
  return enough / scale;
}

std::string explain_record_privacy(double epsilon, double delta) {
  if (std::isinf(epsilon))
    return "The job's updates have no such noise, so the model promises a single record nothing.";
  if (epsilon > 20) return "An epsilon as large as this promises a single record next to nothing.";
  const double factor = std::exp(epsilon);
  return fmt::format(
      "Whatever anyone concludes from the noised results, that conclusion is at most {:.{}f} times as likely with any "
      "one record in the data as without it, but for a chance of 1 in {:.0f}.",
      factor, factor < 10 ? 2 : 0, 1 / delta);
}

NoiseTarget::NoiseTarget(Options& options, const std::string& scope, bool may_be_zero)
    : epsilon_(options.optional<double>("epsilon", epsilon_help(scope), {.min = 0.01, .max = 1000})),
      multiplier_(options.optional<double>("noise_multiplier",
                                           "the noise's deviation over what one record can add, in place of epsilon",
                                           {.min = may_be_zero ? 0 : 1e-6, .max = 1e9})),
      delta_(options.get("delta", 1e-5, "the chance that epsilon does not hold", {.min = least_delta, .max = 0.5})) {
  if (epsilon_ && multiplier_) options.reject("noise_multiplier", "give \"epsilon\" or \"noise_multiplier\", not both");
  // Left out of a section, the option is reported as missing together with any misspelling of it.
  if (!epsilon_ && !multiplier_) options.required<double>("epsilon", epsilon_help(scope));
}

RecordNoise NoiseTarget::noise(double rate, std::int64_t steps) const {
  RecordNoise noise{.rate = rate, .steps = steps, .delta = delta_};
  noise.multiplier = multiplier_ ? *multiplier_ : multiplier_for(epsilon_.value(), noise);
  return noise;
}

}  // namespace muster
