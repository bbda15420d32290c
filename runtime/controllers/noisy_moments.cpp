// A value is cut to its column's bounds, and mapped to x from -1 to 1. A record then adds 1, x and 2x² - 1 to the
// column's three sums, or the means of those over its rows, so it moves each sum by at most 1.

#include "noisy_moments.hpp"

#include <cmath>

#include <fmt/format.h>

#include <muster/privacy.hpp>
#include <muster/text.hpp>

namespace muster::controllers {

NoisyMoments::NoisyMoments(Options& options) : target_(options, "of the statistics") {
  Options& bounds =
      options.section("bounds", "[least, most] of each numeric column, from knowledge and not from the rows");
  for (const std::string& column : bounds.keys()) {
    const auto pair = bounds.required<std::vector<double>>(column, "its least and most", {.min = -1e30, .max = 1e30});
    if (pair.size() != 2 || pair[0] >= pair[1])
      bounds.reject(column, fmt::format("\"{}\" needs [least, most], as in [18, 100]", column));
    bounds_[column] = {pair[0], pair[1]};
  }
}

void NoisyMoments::check(const DataSpec& data) const {
  const std::vector<std::string> numeric = data.numeric_columns();
  for (const auto& [column, range] : bounds_)
    if (std::ranges::count(numeric, column) == 0)
      throw InputError(fmt::format("record_noise.bounds has \"{}\", which is no numeric column of data.columns{}",
                                   column, suggest(column, numeric)));
  for (const std::string& column : numeric)
    if (!bounds_.contains(column) && !data.statistics.contains(column))
      throw InputError(
          fmt::format("record_noise.bounds lacks the column \"{0}\"; give its least and most plausible "
                      "value, as in \"bounds: {{{0}: [0, 100]}}\"",
                      column));
}

std::vector<double> NoisyMoments::of(const Split& split, const Records& records, Context& context,
                                     const AbortSignal& abort) const {
  const DataSpec& data = context.job().data;
  check(data);
  struct Column {
    std::size_t in_table;
    std::size_t in_result;
    double middle;
    double radius;
    std::array<double, 3> sums{};
  };
  std::vector<Column> columns;
  std::size_t numeric = 0;
  for (std::size_t place = 0; place < data.columns.size(); ++place) {
    const std::string& name = data.columns[place];
    if (data.categorical.contains(name)) continue;
    if (!data.statistics.contains(name)) {
      const auto [least, most] = bounds_.at(name);
      columns.push_back({place, numeric, (least + most) / 2, (most - least) / 2});
    }
    ++numeric;
  }
  const std::vector<double> shares = records.shares();
  for (std::int64_t row = 0; std::cmp_less(row, split.size()) && !abort.triggered(); ++row) {
    const Tensor cells = split.read({&row, 1}).inputs;
    for (Column& column : columns) {
      const float cell = cells.values<float>()[column.in_table];
      const double x = std::clamp(((is_absent(cell) ? 0 : cell) - column.middle) / column.radius, -1.0, 1.0);
      if (std::isnan(x)) continue;
      for (std::size_t sum = 0; const double term : {1.0, x, (2 * x * x) - 1})
        column.sums.at(sum++) += shares[row] * term;
    }
  }

  const RecordNoise noise = this->noise();
  charge_records(context, noise);
  const double deviation = noise.multiplier * std::sqrt(3 * columns.size());
  std::vector<double> moments(3 * numeric);
  for (auto& [in_table, in_result, middle, radius, sums] : columns) {
    add_noise(sums, deviation, context);
    const double count = std::max(sums[0], 1.0);
    const double mean = std::clamp(sums[1] / count, -1.0, 1.0);
    // A variance below the noise's own size cannot be told from none, and dividing by it would blow the inputs up.
    const double variance = std::min(std::max((((sums[2] / count) + 1) / 2) - (mean * mean), deviation / count), 1.0);
    std::ranges::copy(std::array{count, middle + (radius * mean), count * variance * radius * radius},
                      moments.begin() + static_cast<std::ptrdiff_t>(3 * in_result));
  }
  return moments;
}

}  // namespace muster::controllers
