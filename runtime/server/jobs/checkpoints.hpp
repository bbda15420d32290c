#pragma once

// Turns a running job's state into a stored checkpoint, and back.

#include "broker/posted_task.hpp"
#include "rounds/job_state.hpp"
#include "server/jobs/job_archive.hpp"

namespace muster {

/// See Attempt::send_ahead.
using SendAhead = std::function<void(const EncodedTensors& model)>;

/// Throws Error if one of the checkpoint's blobs is damaged.
JobState restore_state(const JobArchive& archive, const proto::Checkpoint& checkpoint);

/// Stores the blobs that have changed, and then commits the checkpoint that names them. `attempt` is null for the
/// checkpoint before round 1.
void commit_state(JobArchive& archive, JobState& state, TensorEncoder& encoder, const proto::RoundRecord* attempt,
                  const RoundPolicy& policy, const SendAhead& send_ahead = {});

}  // namespace muster
