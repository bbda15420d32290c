#pragma once

#include "secure/protocol.hpp"

namespace muster::secure {

/// A site's tensors, in order of name, as masked words. An update is weighed by the site's share of the cohort's
/// samples, and a `custom` result's i64 values are taken as they are. Throws Error for a value that does not fit.
std::vector<Tensor> encode(const Payload& result, const Cohort& cohort, std::size_t place, std::vector<Mask>& masks);

/// Sums the survivors' words, which are in order of site and have passed check_words, and takes off `masks`. Gives the
/// mean of updates, and the sum of `custom` results.
std::vector<Tensor> decode(const std::vector<Result>& survivors, PayloadKind kind, const Cohort& cohort,
                           std::vector<Mask>& masks);

/// The sums of the results' i64 tensors, modulo 2^64. Throws RoundFailed unless all have the same tensors.
std::vector<Tensor> add_words(const std::vector<Result>& results);

/// Throws Error unless these are words for the tensors that the cohort has advertised.
void check_words(const Payload& masked, const Cohort& cohort);

}  // namespace muster::secure
