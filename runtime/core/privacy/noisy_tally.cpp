// With two classes, the counts are a histogram of each class's scores, which gives the AUC too. With more, each class
// has its hits, its misses, and the misses that were taken for it. A miss is in two of those, so it counts 1/sqrt(2).

#include <numbers>
#include <numeric>

#include <muster/privacy.hpp>
#include <muster/record_privacy.hpp>

#include "core/learning/score_table.hpp"

namespace muster {
namespace {

constexpr std::size_t noisy_bins = 10;
constexpr double part_of_miss = 1 / std::numbers::sqrt2;

std::size_t count_of_cells(std::size_t classes) { return classes == 2 ? 2 * noisy_bins : 3 * classes; }

/// Cutting negative counts to 0 would add rows that do not exist, above all where a good model has none. So what the
/// negative ones lack is taken evenly from the others, and the total stays as it is.
void make_non_negative(std::span<double> counts) {
  std::vector<double> sorted(counts.begin(), counts.end());
  std::ranges::sort(sorted, std::greater());
  double rest = std::accumulate(sorted.begin(), sorted.end(), 0.0);
  double levy = 0;
  for (double kept = 1; const double count : sorted) {
    rest -= count;
    levy = std::max(levy, -rest / kept++);
  }
  for (double& count : counts) count = std::max(count - levy, 0.0);
}

Tally tally_of_histogram(std::span<const double> counts) {
  Tally tally;
  for (std::size_t cell = 0; cell < counts.size(); ++cell) {
    const double score = (static_cast<double>(cell % noisy_bins) + 0.5) / noisy_bins;
    tally.add_probabilities(std::array{1 - score, score}, std::array{static_cast<std::int64_t>(cell / noisy_bins)},
                            std::array{static_cast<float>(counts[cell])});
  }
  return tally;
}

Tally tally_of_classes(std::span<const double> counts) {
  Tensor table = Tensor::zeros(class_counts_name, DType::f64, {std::ssize(counts) / 3, 3});
  const auto cells = table.mutable_values<double>();
  for (std::size_t at = 0; at < counts.size(); ++at)
    cells[at] = counts[at - (at % 3)] + (at % 3 == 0 ? 0 : counts[at] / part_of_miss);
  Payload carrier = Tally().result(0);
  *std::ranges::find(carrier.tensors, class_counts_name, &Tensor::name) = table;
  return Tally::of(carrier).value();
}

}  // namespace

void NoisyTally::add(std::span<const double> probabilities, std::int64_t label, double share) {
  counts_.resize(count_of_cells(probabilities.size()));
  if (label < 0) return;
  if (probabilities.size() == 2) {
    const double score = probabilities[1] > 0 ? probabilities[1] : 0;
    counts_.at((label * noisy_bins) + std::min(static_cast<std::size_t>(score * noisy_bins), noisy_bins - 1)) += share;
  } else if (const auto predicted = std::ranges::max_element(probabilities) - probabilities.begin();
             predicted == label) {
    counts_.at(3 * label) += share;
  } else {
    counts_.at((3 * predicted) + 1) += share * part_of_miss;
    counts_.at((3 * label) + 2) += share * part_of_miss;
  }
}

Payload NoisyTally::result(const RecordNoise& noise, std::size_t classes, std::int64_t samples,
                           Context& context) const {
  charge_records(context, noise);
  std::vector<double> counts = counts_;
  counts.resize(count_of_cells(classes));
  add_noise(counts, noise.multiplier, context);
  const std::size_t together = classes == 2 ? noisy_bins : counts.size();
  for (std::size_t first = 0; first < counts.size(); first += together)
    make_non_negative(std::span(counts).subspan(first, together));
  return (classes == 2 ? tally_of_histogram(counts) : tally_of_classes(counts)).result(samples);
}

}  // namespace muster
