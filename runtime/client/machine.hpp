#pragma once

#include "wire/messages.pb.h"

namespace muster {

/// This machine's load, memory and devices, now.
proto::Machine measure_machine();

}  // namespace muster
