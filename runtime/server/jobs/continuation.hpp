#pragma once

#include "core/job/job_spec.hpp"
#include "server/scheduler/scheduler.hpp"

namespace muster {

/// Gives a new job what it takes from an earlier one, and notes that parent in its `record`. Blobs are copied into the
/// archive `to`, so the parent can be deleted. `find` throws Refusal for a job that does not exist.
///
/// A clone that goes on from a round gets a checkpoint, which this returns. A job with `weights: {from_job: ID}` gets
/// only that model. Throws InputError if the job would read data in another way than the model was trained to, or if a
/// clone has no round left to run, or needs saved state that the sites no longer have.
std::optional<Store::Start> start_from_parent(proto::JobRecord& record, const OpenedBundle& opened, const JobSpec& spec,
                                              const JobArchive& to,
                                              const std::function<JobView(const std::string&)>& find);

/// The first model of a job with `weights: {from_job: ID}`. Throws Error unless it has the tensors of `own`, which the
/// job's model would have started with. No `own` takes any.
Payload first_model_from(const proto::Parent& parent, const JobArchive& archive, const std::vector<Tensor>* own);

/// Where `job clone --more-rounds` goes on: the last round, up to the job's round `limit`, of a controller that has the
/// option `rounds`. Throws InputError if there is none.
proto::RoundRecord last_extendable_round(const JobView& job, std::int64_t limit);

}  // namespace muster
