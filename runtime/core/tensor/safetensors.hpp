#pragma once

#include <map>
#include <string>
#include <vector>

#include <muster/safetensors.hpp>

#include "core/base/blob.hpp"

namespace muster {

inline constexpr std::size_t max_tensors = 100'000;
inline constexpr std::size_t max_header_bytes = std::size_t{16} << 20U;

struct TensorFile {
  std::vector<Tensor> tensors;
  std::map<std::string, std::string> metadata;
};

/// Puts wider dtypes first, so that every tensor in a file is aligned with no padding.
void sort_for_storage(std::vector<Tensor>& tensors);

/// The blob shares the tensors' bytes, in that order.
/// Throws Error for names that repeat or that the format cannot hold.
Blob encode_safetensors(const TensorFile& file);

/// The tensors are slices of `bytes`, in the order in which they lie there. Throws Error, naming the fault.
TensorFile decode_safetensors(const Bytes& bytes);

}  // namespace muster
