#pragma once

// The robust rules as they are defined, in float64 and with no thought for speed.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "support/samples.hpp"

namespace muster::test::reference {

using Matrix = std::vector<Numbers>;
using Indices = std::vector<std::size_t>;

inline double key(double value) { return std::isfinite(value) ? value : HUGE_VAL; }

inline Indices order(const Numbers& values) {
  Indices indices(values.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, [&](std::size_t i) { return key(values[i]); });
  return indices;
}

inline double mean(const Numbers& values, const Indices& indices, std::size_t first, std::size_t count) {
  double sum = 0;
  for (std::size_t i = first; i < first + count; ++i) sum += values[indices[i]];
  return sum / static_cast<double>(count);
}

template <class Rule>
Numbers by_column(const Matrix& rows, Rule rule) {
  Numbers out;
  for (std::size_t at = 0; at < rows[0].size(); ++at) {
    Numbers column;
    column.reserve(rows.size());
    for (const Numbers& row : rows) column.push_back(row[at]);
    out.push_back(rule(column));
  }
  return out;
}

inline Numbers mean_of(const Matrix& rows, const Indices& indices, std::size_t count) {
  return by_column(rows, [&](const Numbers& column) { return mean(column, indices, 0, count); });
}

inline double median(const Numbers& column) { return column[order(column)[column.size() / 2]]; }

inline Numbers around_median(const Matrix& rows, std::size_t count) {
  return by_column(rows, [&](const Numbers& column) {
    Numbers gaps = column;
    for (const double centre = median(column); double& gap : gaps) gap = std::abs(gap - centre);
    return mean(column, order(gaps), 0, count);
  });
}

inline Numbers distances_from(const Numbers& point, const Matrix& rows) {
  Numbers all;
  all.reserve(rows.size());
  for (const Numbers& row : rows)
    all.push_back(key(std::inner_product(row.begin(), row.end(), point.begin(), 0.0, std::plus(),
                                         [](double a, double b) { return (a - b) * (a - b); })));
  return all;
}

/// The means of Bulyan's second step, of which the first is Multi-Krum's. With `best`, Krum's choice instead.
inline Matrix krum_means(const Matrix& rows, std::size_t f, std::size_t means, bool best = false) {
  const std::size_t q = rows.size() - f - 2;
  Matrix kept;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Numbers& distances = kept.emplace_back(distances_from(rows[i], rows));
    Indices nearest = order(distances);
    std::erase(nearest, i);
    distances[i] = 0;
    for (std::size_t far = q; far < nearest.size(); ++far) distances[nearest[far]] = 0;
  }
  Matrix out;
  for (Indices removed; out.size() < means;) {
    Numbers scores;
    scores.reserve(kept.size());
    for (const Numbers& distances : kept) scores.push_back(std::accumulate(distances.begin(), distances.end(), 0.0));
    Indices lowest = order(scores);
    std::erase_if(lowest, [&](std::size_t i) { return std::ranges::count(removed, i) > 0; });
    out.push_back(mean_of(rows, lowest, best ? 1 : q - out.size()));
    removed.push_back(lowest[0]);
    for (Numbers& distances : kept) distances[lowest[0]] = 0;
  }
  return out;
}

inline Matrix clipped(Matrix rows, double limit) {
  for (Numbers& row : rows) {
    const double norm = std::sqrt(distances_from(Numbers(row.size()), {row})[0]);
    for (double& value : row) value = std::isfinite(norm) ? value * std::min(1.0, limit / norm) : 0;
  }
  return rows;
}

inline Matrix nnm(const Matrix& rows, std::size_t f) {
  Matrix mixed;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    Numbers distances = distances_from(rows[i], rows);
    distances[i] = -1;
    mixed.push_back(mean_of(rows, order(distances), rows.size() - f));
  }
  return mixed;
}

inline Numbers geometric_median(const Matrix& rows) {
  Numbers point = by_column(rows, median);
  for (int iteration = 0; iteration < 8; ++iteration) {
    Numbers weights = distances_from(point, rows);
    for (double& weight : weights) weight = 1 / std::max(1e-6, std::sqrt(weight));
    point = by_column(rows, [&](const Numbers& column) {
      return std::inner_product(column.begin(), column.end(), weights.begin(), 0.0) /
             std::accumulate(weights.begin(), weights.end(), 0.0);
    });
  }
  return point;
}

inline Numbers apply(const std::string& rule, const Matrix& rows, std::size_t f) {
  const std::size_t n = rows.size();
  if (rule == "median") return by_column(rows, median);
  if (rule == "averaged_median") return around_median(rows, n - f);
  if (rule == "trimmed_mean")
    return by_column(rows, [&](const Numbers& column) { return mean(column, order(column), f, n - (2 * f)); });
  if (rule == "krum" || rule == "multi_krum") return krum_means(rows, f, 1, rule == "krum")[0];
  if (rule == "bulyan") return around_median(krum_means(rows, f, n - (2 * f) - 2), n - (4 * f) - 2);
  if (rule == "geometric_median") return geometric_median(clipped(rows, HUGE_VAL));
  return by_column(rule == "centered_clipping" ? clipped(rows, 1) : rows, [](const Numbers& column) {
    const auto finite = std::ranges::count_if(column, [](double value) { return std::isfinite(value); });
    return finite == 0 ? 0 : mean(column, order(column), 0, finite);
  });
}

}  // namespace muster::test::reference
