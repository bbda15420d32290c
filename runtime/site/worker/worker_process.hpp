#pragma once

#include "core/base/file.hpp"

namespace muster {

/// The whole life of a worker process, whose standard input is the link to its agent.
void run_worker_process();
/// The same in the agent's own process, for a debugger. Nothing ends a component that ignores its abort signal.
void run_worker_thread(Descriptor socket);

}  // namespace muster
