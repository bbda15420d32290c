#pragma once

// Sums and counts, as the sites of an analysis or of boosting send them.

#include <optional>

#include <muster/component.hpp>

namespace muster {

using Counts = std::vector<std::int64_t>;
inline constexpr std::int64_t withheld = -1;

/// Real numbers as whole ones, which masks can hide and which add up exactly, in any order. Each takes six words of 52
/// bits, from 2^-156 to 2^156, so it keeps all of its digits. One beyond that range spoils the whole tensor.
Tensor wide_sums(const std::string& name, std::span<const double> values);
/// The total of such tensors of `count` values. Nothing if one of them is spoilt. Throws RoundFailed for another size.
std::optional<std::vector<double>> add_wide_sums(const std::vector<Result>& results, const std::string& name,
                                                 std::size_t count);

/// A tensor that the site's way out holds against its floor.
inline Tensor counts_tensor(const std::string& name, const Counts& counts) {
  return Tensor::of(std::string(counts_prefix) + name, counts);
}
/// These throw RoundFailed, naming the site, if the tensor is absent or has another type or size.
Counts counts_in(const Result& result, const std::string& name, std::optional<std::size_t> count = {});
Counts add_counts(const std::vector<Result>& results, const std::string& name, std::size_t count);
Counts integers_in(const Result& result, const std::string& name, std::optional<std::size_t> count = {});
std::vector<double> reals_in(const Result& result, const std::string& name, std::size_t count);

}  // namespace muster
