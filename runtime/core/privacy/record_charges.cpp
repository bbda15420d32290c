#include <cmath>

#include <fmt/format.h>

#include <muster/privacy.hpp>
#include <muster/text.hpp>

#include "core/job/task_context.hpp"

namespace muster {

void charge_records(Context& context, const RecordNoise& noise) {
  const bool is_valid = noise.rate > 0 && noise.rate <= 1 && noise.multiplier >= 1e-6 && noise.multiplier <= 1e12 &&
                        noise.steps > 0 && noise.steps <= std::int64_t{1} << 40U && noise.delta >= least_delta &&
                        noise.delta < 1;
  if (!is_valid)
    throw FatalError(fmt::format("{} with the sample rate {:g} and the noise multiplier {:g} cannot be charged",
                                 plural(noise.steps, "step"), noise.rate, noise.multiplier));
  auto& task = dynamic_cast<TaskContext&>(context);
  task.record_charges.noises.push_back(noise);
  if (dynamic_cast<const ProtectsRecords*>(task.scope.caller) != nullptr) task.record_charges.by_executor = true;
}

std::int64_t times_given(const Context& context, const std::string& task) {
  std::int64_t rounds = 0;
  if (const JobTerms* terms = dynamic_cast<const TaskContext&>(context).terms())
    for (const JobTerms::ControllerTerms& controller : terms->controllers) rounds += controller.times(task);
  // A controller that this site cannot build has declared no tasks.
  return std::max<std::int64_t>({rounds, context.task().rounds, 1});
}

}  // namespace muster
