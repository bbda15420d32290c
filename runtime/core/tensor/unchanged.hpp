#pragma once

// A result's tensors that are as its task brought them do not travel. The result's head lists their places among the
// task's tensors, in order of name, and whoever decodes it puts them back.

#include <muster/payload.hpp>

#include "core/tensor/payload.pb.h"

namespace muster {

using UnchangedList = google::protobuf::RepeatedField<std::uint32_t>;

/// It stops at the first block that differs.
bool same_bytes(const Bytes& one, const Bytes& other);

/// Throws Error if `result`, which holds weights or differences, changes a tensor that `frozen` names.
void check_frozen(const Payload& model, const Payload& result, const std::vector<std::string>& frozen);
/// Takes out the tensors that `frozen` names, whatever they hold, and with `others` each other one that is unchanged.
UnchangedList leave_out_unchanged(const Payload& model, Payload& result, const std::vector<std::string>& frozen,
                                  bool others);
/// Adds them again: as the model's own tensors, or to differences as zeros, which take no memory. Throws Error if the
/// list does not fit.
void restore_unchanged(const Payload& model, Payload& result, const UnchangedList& unchanged);

}  // namespace muster
