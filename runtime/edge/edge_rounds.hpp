#pragma once

#include "broker/task_broker.hpp"
#include "core/job/job_spec.hpp"
#include "edge/edge_parts.hpp"

namespace muster {

/// Runs a controller's `edge_rounds` among the sites that `relayed assignments` are for, from their one task's model,
/// and returns an answer for each. They are failures if the rounds could not be finished. Throws RoundCancelled once
/// stopped. `folder` gets the edge's checkpoints.
std::vector<Arrival> run_edge_rounds(const EdgeParts& edge, const std::string& job, const JobSpec& spec,
                                     TaskBroker& broker, const std::vector<Assignment>& assignments,
                                     const std::filesystem::path& folder, const std::stop_token& stop);

}  // namespace muster
