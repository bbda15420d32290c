#pragma once

namespace muster {

/// The whole life of a worker process, whose standard input is the link to its agent.
void run_worker_process();

}  // namespace muster
