#include "weighted_sum.hpp"

// Highway includes this file again for each SIMD target, and picks one at run time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "weighted_sum.cpp"
#include <hwy/foreach_target.h>  // NOLINT(misc-header-include-cycle)
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace muster::aggregators::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
void accumulate(double* HWY_RESTRICT sums, const T* HWY_RESTRICT values, std::size_t count, double weight) {
  const hn::ScalableTag<double> wide;
  const hn::Rebind<T, decltype(wide)> narrow;
  const auto factor = hn::Set(wide, weight);
  std::size_t i = 0;
  for (; i + hn::Lanes(wide) <= count; i += hn::Lanes(wide)) {
    hn::Vec<decltype(wide)> value;
    if constexpr (std::is_same_v<T, float>)
      value = hn::PromoteTo(wide, hn::LoadU(narrow, values + i));
    else
      value = hn::LoadU(narrow, values + i);
    hn::StoreU(hn::Add(hn::LoadU(wide, sums + i), hn::Mul(value, factor)), wide, sums + i);
  }
  for (; i < count; ++i) sums[i] += weight * values[i];
}

void add_floats(double* sums, const float* values, std::size_t count, double weight) {
  accumulate(sums, values, count, weight);
}
void add_doubles(double* sums, const double* values, std::size_t count, double weight) {
  accumulate(sums, values, count, weight);
}

}  // namespace
}  // namespace muster::aggregators::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace muster::aggregators {

HWY_EXPORT(add_floats);
HWY_EXPORT(add_doubles);

void add_weighted(std::span<double> sums, std::span<const float> values, double weight) {
  HWY_DYNAMIC_DISPATCH(add_floats)(sums.data(), values.data(), sums.size(), weight);
}

void add_weighted(std::span<double> sums, std::span<const double> values, double weight) {
  HWY_DYNAMIC_DISPATCH(add_doubles)(sums.data(), values.data(), sums.size(), weight);
}

}  // namespace muster::aggregators
#endif
