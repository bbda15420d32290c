#include "steward/record_cost.hpp"

#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::cli {

RecordCost::RecordCost(const JobTerms& terms, const ComponentHost& host, Context& context) {
  std::set<std::string> tasks;
  for (const JobTerms::Helper& helper : terms.helpers) tasks.insert(helper.task.name);
  for (const JobTerms::ControllerTerms& controller : terms.controllers)
    for (const auto& [task, asked] : controller.tasks) tasks.insert(task);
  for (const std::string& task : tasks) {
    const auto* executor = dynamic_cast<const ProtectsRecords*>(host.executor(task));
    const auto noise = executor != nullptr ? executor->planned_noise(task, context) : std::nullopt;
    if (!noise) continue;
    noises_.push_back(*noise);
    const std::string steps = noise->rate == 1
                                  ? plural(noise->steps, "time") + ", which in all costs"
                                  : fmt::format("in {} that each take {:.3g}% of the records, which together cost",
                                                plural(noise->steps, "step"), 100 * noise->rate);
    sentences_.push_back(
        fmt::format("the task \"{}\" has the noise multiplier {:.4g} {} one record epsilon {:.4g} at delta {:g}", task,
                    noise->multiplier, steps, record_epsilon({&*noise, 1}, noise->delta), noise->delta));
  }
}

std::string RecordCost::hold_against(const std::string& dataset, const Budget& budget,
                                     const PrivacyLedger& ledger) const {
  const double after = ledger.epsilon_spent(dataset, budget, noises_);
  const std::string text =
      fmt::format("the job would bring what is spent of {} to epsilon {:.4g} of {:g}", dataset, after, budget.epsilon);
  if (after > budget.epsilon * budget_margin) throw Error(text + ", so the site would leave it before its end");
  return text;
}

}  // namespace muster::cli
