#pragma once

#include <map>
#include <string>

#include <muster/payload.hpp>

#include "core/base/blob.hpp"

namespace muster {

/// What one participant's components have saved, by key. Copies are cheap, since tensors share their bytes.
struct DurableState {
  std::map<std::string, Payload> entries;
  /// Whether anything was saved since it was stored.
  bool changed = false;

  /// As one safetensors file.
  Blob encode() const;
  /// Throws Error, naming the fault.
  static DurableState decode(const Bytes& bytes);
};

}  // namespace muster
