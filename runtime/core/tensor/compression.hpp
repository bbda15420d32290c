#pragma once

// A compressed tensor travels as plain ones: NAME with its values or their codes, NAME#ranges with the least and the
// greatest value of each block of codes, and for its largest values NAME#ends and NAME#places, which say how many lie
// in each block of the tensor, and where.

#include <optional>

#include <muster/options.hpp>

#include "core/tensor/payload.pb.h"

namespace muster {

/// An entry of a job's `compression`.
struct Compression {
  std::optional<DType> cast;
  /// 0 for no quantization.
  unsigned bits = 0;
  proto::Packed::Choice choice = proto::Packed::ALL;
  double keep = 1;

  /// Whether all sites send the same places, as floating values, so that masked results can be added up.
  bool can_be_summed() const { return choice == proto::Packed::RANDOM && bits == 0; }

  static Compression read(Options& entry, bool for_results);
};

using PackedList = google::protobuf::RepeatedPtrField<proto::Packed>;

/// Replaces the floating tensors, and lists them in `packed`. BatchNorm's statistics stay as they are, and so does a
/// tensor that holds a NaN or an infinity.
std::vector<Tensor> compress(const std::vector<Tensor>& tensors, const Compression& how, std::uint64_t seed,
                             PackedList& packed);

/// The tensors that these stand for, which are decoded block by block as they are read. Throws Error if they do not
/// fit.
std::vector<Tensor> expand(const std::vector<Tensor>& tensors, const PackedList& packed);

std::size_t bytes_in(const std::vector<Tensor>& tensors);

}  // namespace muster
