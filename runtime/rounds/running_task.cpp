#include "rounds/running_task.hpp"

#include <random>

namespace muster {

void RunningTask::take(Result result) {
  assignments_.erase(result.site);
  attempt_.journal.offer_ended(result.site);
  if (!task_.on_result) return dispatch_->take(std::move(result));
  // The dispatch has it first, so that it counts even if the callback cancels the task.
  dispatch_->take(result);
  task_.on_result(result);
}

void RunningTask::advance() {
  if (std::exchange(advancing_, true)) return;
  std::exception_ptr thrown;
  try {
    const TaskBroker::Posting posting(attempt_.host.broker);
    dispatch_->advance(attempt_.host.time.now());
  } catch (...) {
    // The dispatch awaits a site that has not been given the task, so it could never end by itself.
    dispatch_->cancel();
    thrown = std::current_exception();
  }
  advancing_ = false;
  maker_.forget_encodings();
  if (thrown) std::rethrow_exception(thrown);
  announce_end();
}

void RunningTask::announce_end() {
  if (!dispatch_->ended() || std::exchange(announced_, true)) return;
  const Outcome& outcome = dispatch_->outcome();
  if (outcome.ending == Ending::enough_responses && !task_.collect_late)
    for (const std::string& site : outcome.silent)
      if (!lost(site)) attempt_.journal.outrun(site);
  if (task_.on_done) task_.on_done(dispatch_->outcome());
}

std::vector<std::string> RunningTask::held_up_by() {
  return dispatch_->held_up_by(
      [this](const std::string& site) { return lost(site) && attempt_.host.roster.version_conflict(site).empty(); });
}

bool RunningTask::done() {
  pump_(Instant::min());
  return dispatch_->ended();
}

Outcome& RunningTask::wait() {
  while (!dispatch_->ended()) pump_(Instant::max());
  return dispatch_->outcome();
}

void RunningTask::cancel() {
  dispatch_->cancel();
  announce_end();
}

void RunningTask::offer_to_first(std::vector<std::string> sites, const Payload& data, std::size_t places) {
  // An edge asks for all of its sites at once, and they must take turns.
  std::ranges::shuffle(sites, std::mt19937_64(attempt_.context.seed("first come")));
  attempt_.host.broker.sort_by_arrival(sites);
  const auto left = std::make_shared<std::size_t>(places);
  for (const std::string& site : sites)
    if (!dispatch_->ended()) post(site, data, left);
}

void RunningTask::post(const std::string& site, const Payload& data, const std::shared_ptr<std::size_t>& places) {
  std::optional<Payload> changed;
  if (task_.before_send) task_.before_send(site, changed.emplace(data));
  if (dispatch_->ended()) return;
  const auto [id, posted] = maker_.post(site, changed ? *changed : data, places);
  assignments_[site] = id;
  attempt_.in_flight.add(id, site, *posted, *this);
  attempt_.journal.offered(site, info_.name, places != nullptr);
}

void RunningTask::withdraw(const std::string& site) {
  if (const auto entry = assignments_.extract(site)) {
    attempt_.journal.offer_ended(site);
    attempt_.in_flight.withdraw(entry.mapped());
  }
}

void RunningTask::spare(const std::string& site) {
  if (const auto found = assignments_.find(site); found != assignments_.end())
    attempt_.host.broker.spare(found->second);
  withdraw(site);
}

bool RunningTask::withdraw_unless_fetched(const std::string& site) {
  if (!attempt_.host.broker.withdraw_unless_fetched(assignments_.at(site))) return false;
  withdraw(site);
  return true;
}

bool RunningTask::is_open(const std::string& site) {
  const auto found = assignments_.find(site);
  return found != assignments_.end() && attempt_.host.broker.is_open(found->second);
}

bool RunningTask::lost(const std::string& site) {
  // An edge that runs rounds answers for its sites, whether they are there or not.
  const Roster& roster = attempt_.host.roster;
  return roster.lost(task_.at_edges == AtEdges::train ? roster.participant_of(site) : site);
}

}  // namespace muster
