#pragma once

#include "broker/task_broker.hpp"
#include "core/job/job_spec.hpp"
#include "edge/edge_parts.hpp"

namespace muster {

/// A task that an edge answers with rounds of its own.
struct EdgeRoundsSetup {
  const EdgeParts& edge;
  TaskBroker& broker;
  std::string job;
  /// Gets the job as it was signed.
  std::function<JobSpec()> load_job;
  /// The server's assignments of that task to the sites that dial this edge.
  const std::vector<Assignment>& assignments;
  /// Gets the edge's checkpoints.
  std::filesystem::path folder;
  std::stop_token stop;
};

/// Runs a controller's `edge_rounds` among those sites, from the task's model, and returns an answer for each. They are
/// failures if the rounds could not be finished. Throws RoundCancelled once stopped.
std::vector<Arrival> run_edge_rounds(const EdgeRoundsSetup& setup);

}  // namespace muster
