#pragma once

#include <arrow/result.h>

#include <muster/error.hpp>

namespace muster::datasets {

inline void check(const arrow::Status& status) {
  if (!status.ok()) throw Error(status.message());
}

template <class T>
T checked(arrow::Result<T> result) {
  check(result.status());
  return std::move(result).ValueUnsafe();
}

}  // namespace muster::datasets
