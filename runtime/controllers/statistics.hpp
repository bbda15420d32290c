#pragma once

#include <muster/plugin.hpp>

namespace muster::controllers {

/// For a controller that calls pool_statistics(): the executor that answers it, if the job needs one.
std::vector<HelperTask> statistics_helper(const JobInfo& job);

/// Puts the pooled mean and deviation of the job's numeric columns into the model's metadata, unless they are there.
/// They bear as many hostile sites as `rule` does.
void pool_statistics(Round& round, const std::function<Outcome(Task)>& ask, const Aggregator* rule = nullptr);

}  // namespace muster::controllers
