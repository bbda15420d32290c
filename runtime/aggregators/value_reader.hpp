#pragma once

#include <span>
#include <vector>

#include <muster/tensor.hpp>

namespace muster::aggregators {

/// Reads blocks of floating tensors as T, in place where it can. A block lasts until the next is read.
template <class T>
class ValueReader {
 public:
  std::span<const T> read(const Tensor& tensor, std::size_t first, std::size_t count) {
    if (tensor.dtype() == dtype_of<T>())
      return {reinterpret_cast<const T*>(tensor.bytes().read(first * sizeof(T), count * sizeof(T), bytes_).data()),
              count};
    wide_.resize(count);
    tensor.read(first, wide_);
    converted_.assign(wide_.begin(), wide_.end());
    return converted_;
  }

 private:
  std::vector<std::byte> bytes_;
  std::vector<double> wide_;
  std::vector<T> converted_;
};

}  // namespace muster::aggregators
