#pragma once

#include <muster/plugin.hpp>

namespace muster::controllers {

/// Puts the pooled mean and deviation of the job's numeric columns into the model's metadata, unless they are there.
void pool_statistics(Round& round, const std::function<Outcome(Task)>& ask);

}  // namespace muster::controllers
