#pragma once

// A sparse update's forms. It travels as a `weight_diff` whose tables are packed: NAME with the rows that changed, and
// NAME#rows with their places. Whoever decodes that reads the dense tensor, block by block.

#include <set>
#include <string>

#include <muster/payload.hpp>

#include "core/tensor/compression.hpp"

namespace muster {

inline constexpr const char* rows_suffix = "#rows";

/// Throws Error unless the rows of a `sparse_diff` fit the model, and any other payload has none.
void check_rows(const Payload& model, const Payload& result);
/// The `weight_diff` that a `sparse_diff` stands for, with no copy. Any other payload is returned as it is.
Payload to_dense(const Payload& model, Payload result);
/// Leaves out the rows of zeros in each of these tensors of a `weight_diff`, where at least half of its rows are such.
Payload to_sparse(Payload difference, const std::set<std::string>& tables);
/// The same for all of its tensors that have rows.
Payload to_sparse(Payload difference);
std::set<std::string> tables_in(const Payload& result);

/// Turns a `sparse_diff`, whose values may have been compressed, into the form that travels.
void pack_rows(const Payload& model, Payload& result, PackedList& packed);
/// The tensor of this shape that has `values` in these rows, and zeros elsewhere. Throws Error if they do not fit.
Tensor spread_rows(const Tensor& values, std::vector<std::int64_t> rows, const Shape& shape);

}  // namespace muster
