// The round's part in asynchronous tasks, which outlive it. TasksInFlight holds them from round to round.

#include <fmt/format.h>

#include "rounds/open_round.hpp"

namespace muster {

void OpenRound::start_async(const Task& task, const std::vector<std::string>& sites) {
  check_in_();
  if (task.masked || task.before_send || task.on_result || task.on_done || !task.best.empty() ||
      task.at_edges != AtEdges::forward)
    throw Error(
        fmt::format("the task \"{}\" is asynchronous, so it can have no masks, callbacks, best model or means at edges",
                    task.name));
  AssignmentMaker maker(attempt_, task, place_task(task.name, sites), false);
  const std::vector<std::string> before = owing();
  std::set<std::string> busy(before.begin(), before.end());
  const TaskBroker::Posting posting(host_.broker);
  for (const std::string& site : sites) {
    if (!busy.insert(site).second)
      throw Error(fmt::format("{} cannot be given the task \"{}\", since it has yet to answer one", site, task.name));
    const auto [id, posted] = maker.post(site, task.data);
    attempt_.in_flight.add_async(id, site, *posted);
  }
}

std::optional<Result> OpenRound::next_result(const std::string& site) {
  std::optional<Arrival> arrival = attempt_.in_flight.take_held(site);
  if (!arrival) {
    awaits_async_ = site;
    pump(Instant::max());
    awaits_async_.reset();
    arrival = attempt_.in_flight.take_held(site);
  }
  if (!arrival) return std::nullopt;
  TaskContext context = context_of(*arrival);
  Result result = intake_.admit(*arrival, context, false);
  result.task_data = {arrival->assignment.task, &arrival->assignment.task->data};
  if (result.ok()) {
    context_.annotate(result.site, "arrival", ++async_arrivals_);
    context_.annotate(result.site, "began_in", std::int64_t{result.task.round});
  }
  return result;
}

void OpenRound::record_share(const std::string& site, std::optional<double> part) {
  proto::Checkpoint::Share& share = (*state_.stored.mutable_shares())[site];
  if (!part) {
    share.set_dropped(share.dropped() + 1);
    return attempt_.journal.dropped(site);
  }
  share.set_updates(share.updates() + 1);
  share.set_parts(share.parts() + *part);
}

}  // namespace muster
