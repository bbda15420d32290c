#pragma once

#include <map>
#include <string>

#include <muster/payload.hpp>

#include "core/base/blob.hpp"
#include "core/tensor/payload.pb.h"

namespace muster {

/// What one participant's components have saved, by key. Copies are cheap, since tensors share their bytes.
struct DurableState {
  std::map<std::string, Payload> entries;
  /// Whether anything was saved since it was stored.
  bool changed = false;
  /// At a site, by key. An entry that has just been saved has none yet.
  std::map<std::string, proto::StateMark> marks;

  /// As one safetensors file.
  Blob encode() const;
  /// Throws Error, naming the fault.
  static DurableState decode(const Bytes& bytes);
};

}  // namespace muster
