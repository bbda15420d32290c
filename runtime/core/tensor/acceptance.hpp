#pragma once

#include <muster/controller.hpp>

namespace muster {

/// Throws Error with the first way in which `result`, the answer to `task_data`, falls short of `accept`.
void check_contents(const Payload& result, const Payload& task_data, const Acceptance& accept);

}  // namespace muster
