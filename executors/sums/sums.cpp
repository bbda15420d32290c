#include "sums/sums.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/format.h>

namespace muster {
namespace {

/// The sum of a thousand sites' words, which is the most that masks take, still fits 64 bits.
constexpr int word_bits = 52;
constexpr int words = 6;
constexpr int exponent_of(int word) { return (word - (words / 2)) * word_bits; }

template <class T>
std::vector<T> values_in(const Result& result, const std::string& name, std::optional<std::size_t> count) {
  const Tensor* tensor = result.payload.find(name);
  if (tensor == nullptr || tensor->dtype() != dtype_of<T>() || tensor->size() != count.value_or(tensor->size()))
    throw RoundFailed(fmt::format("{} has sent no \"{}\" of the expected size", result.site, name));
  const auto values = tensor->values<T>();
  return {values.begin(), values.end()};
}

}  // namespace

Tensor wide_sums(const std::string& name, std::span<const double> values) {
  // The last word counts the sites whose values do not fit.
  Counts all((words * values.size()) + 1);
  const double most = std::ldexp(1.0, exponent_of(words) - 1);
  all.back() = std::ranges::all_of(values, [&](double value) { return std::abs(value) < most; }) ? 0 : 1;
  for (std::size_t at = 0; at < values.size() && all.back() == 0; ++at) {
    double rest = values[at];
    for (int word = words - 1; word >= 0; --word) {
      const double part = std::round(std::ldexp(rest, -exponent_of(word)));
      rest -= std::ldexp(part, exponent_of(word));
      all[(words * at) + word] = static_cast<std::int64_t>(part);
    }
  }
  return Tensor::of(name, all);
}

std::optional<std::vector<double>> add_wide_sums(const std::vector<Result>& results, const std::string& name,
                                                 std::size_t count) {
  std::vector<long double> totals((words * count) + 1);
  for (const Result& result : results)
    std::ranges::transform(totals, integers_in(result, name, totals.size()), totals.begin(), std::plus());
  if (totals.back() != 0) return std::nullopt;
  std::vector<double> sums;
  for (std::size_t at = 0; at < count; ++at) {
    long double sum = 0;
    for (int word = words - 1; word >= 0; --word) sum += std::ldexp(totals[(words * at) + word], exponent_of(word));
    sums.push_back(static_cast<double>(sum));
  }
  return sums;
}

Counts integers_in(const Result& result, const std::string& name, std::optional<std::size_t> count) {
  return values_in<std::int64_t>(result, name, count);
}

std::vector<double> reals_in(const Result& result, const std::string& name, std::size_t count) {
  return values_in<double>(result, name, count);
}

Counts counts_in(const Result& result, const std::string& name, std::optional<std::size_t> count) {
  Counts counts = integers_in(result, std::string(counts_prefix) + name, count);
  if (std::ranges::any_of(counts, [](std::int64_t one) { return one < withheld || one > std::int64_t{1} << 40U; }))
    throw RoundFailed(result.site + " has sent what cannot be a count");
  return counts;
}

Counts add_counts(const std::vector<Result>& results, const std::string& name, std::size_t count) {
  Counts totals(count);
  for (const Result& result : results)
    std::ranges::transform(totals, counts_in(result, name, count), totals.begin(), std::plus());
  return totals;
}

}  // namespace muster
