#include "rounds/round_loop.hpp"

#include <ranges>

#include <muster/text.hpp>
#include <muster/update.hpp>

#include "core/base/machine_fault.hpp"
#include "core/job/option_value.hpp"
#include "rounds/open_round.hpp"

namespace muster {
namespace {

/// Asks one site for the first model, as a round 0.
class FirstModel final : public Controller {
 public:
  explicit FirstModel(std::string site) : site_(std::move(site)) {}

  int rounds() const override { return 0; }
  void run_round(Round& round) override {
    const auto has_no_nan = [](const Payload& model) {
      for (const Tensor& tensor : model.tensors)
        if (!finite_but_for(tensor, tensor)) throw Error(fmt::format("tensor \"{}\" holds a NaN", tensor.name()));
    };
    Outcome outcome = round.broadcast(
        {.name = std::string(first_model_task), .accept = {.kinds = {PayloadKind::weights}, .check = has_no_nan}},
        {.sites = {site_}});
    if (outcome.ok() ? !outcome.results.front().payload.withheld.empty()
                     : std::ranges::count(outcome.failures, Status::task_result_filter_error, &Result::status) > 0)
      throw RoundFailed(
          fmt::format("the policy of {} does not let a whole model leave; give the model as a file", site_));
    outcome.require_ok();
    round.model().tensors = std::move(outcome.results.front().payload.tensors);
    if (round.model().tensors.empty())
      throw RoundFailed(fmt::format("{} answered the task \"{}\" with no tensors", site_, first_model_task));
  }

 private:
  std::string site_;
};

/// A site that is always the slowest gives a model nothing, though no round fails.
void note_slow_sites(OpenAttempt& attempt, const proto::RoundRecord& record, int rounds) {
  const int patience = std::clamp(rounds, 2, 3);
  std::vector<std::string> slow;
  for (const proto::RoundRecord::Site& site : record.sites()) {
    if (site.trained() || !attempt.journal.outrun().contains(site.name()))
      attempt.state.outrun.erase(site.name());
    else if (++attempt.state.outrun[site.name()] == patience)
      slow.push_back(site.name());
  }
  if (!slow.empty())
    attempt.warn(
        fmt::format("the quorum has been met without {} in {} rounds in a row, so the model learns nothing "
                    "there; \"grace\" makes a round wait for slower sites",
                    list_names(slow), patience));
}

}  // namespace

Members RoundLoop::gather(const Members* committed) {
  for (has_waited_ = false;; has_waited_ = true) {
    check_job();
    Membership::Roll roll = membership_.call_roll(committed);
    if (roll.waiting.empty()) roll.waiting = host_.check_plugins(roll.members, progress_.committed);
    if (std::string reason = host_.hold(); !reason.empty()) roll.waiting = std::move(reason);
    host_.signals.set_waiting(roll.waiting);
    if (roll.waiting.empty()) return std::move(roll.members);
    host_.time.wait_until(host_.time.now() + look_again);
  }
}

Payload RoundLoop::ask_for_first_model(const std::string& site) {
  FirstModel controller(site);
  Attempt made = attempt(controller, {.attempt = 1}, progress_.committed.members, {});
  if (!made.record.ok()) throw Error("there is no first model: " + made.record.reason());
  return std::move(made.next.model);
}

bool RoundLoop::run(Controller& controller, const std::function<bool()>& go_on, int last) {
  const proto::Checkpoint& position = progress_.committed.stored;
  for (const int place = position.controller();
       position.controller() == place && position.round() < std::min(last, controller.rounds());) {
    if (!go_on()) return false;
    Members members = gather(&progress_.committed.members);
    // Sites approve a job with its latest retune, which may have come during the wait.
    if (has_waited_ && !go_on()) return false;
    const RoundPolicy policy = controller.policy();
    const TaskInfo round{.controller = place,
                         .round = position.round() + 1,
                         .rounds = controller.rounds(),
                         .attempt = progress_.failed_attempts + 1};
    Attempt made = attempt(controller, round, std::move(members), policy);
    if (sends_model_next(controller, made))
      made.send_ahead = std::bind_front(&RoundLoop::send_ahead, this, std::cref(made.next));
    if (made.record.ok())
      commit(made, policy);
    else
      handle_failure(made, policy);
  }
  return true;
}

Attempt RoundLoop::attempt(Controller& controller, const TaskInfo& round, Members members, const RoundPolicy& policy) {
  Attempt made{.round = round};
  proto::RoundRecord& record = made.record;
  record.set_sequence(progress_.committed.stored.sequence() + 1);
  record.set_controller(round.controller);
  record.set_round(round.round);
  record.set_attempt(round.attempt);

  progress_.causes = {};
  OpenAttempt open(host_, progress_, in_flight_, round, std::move(members));
  open.state.external = membership_.external(open.state.members, open.state.external);
  const auto check_in = [&, began = host_.time.now()] {
    check_job();
    check_attempt(round, policy, began);
  };
  open.context.scope.check_in = [&](const std::string& doing) {
    host_.signals.set_waiting(doing);
    check_in();
  };
  OpenRound view(open, controller, check_in);
  try {
    host_.components.fire(Event::round_start, open.context);
    {
      const Calling call = host_.components.calling(controller);
      controller.run_round(view);
    }
    host_.components.fire(Event::round_end, open.context);
    check_in();
    record.set_ok(true);
  } catch (const RoundFailed& failure) {
    record.set_reason(failure.what());
    made.skips = dynamic_cast<const RoundSkipped*>(&failure) != nullptr;
    progress_.causes.interrupted |= dynamic_cast<const RoundInterrupted*>(&failure) != nullptr;
  } catch (const SitesDeclined& declined) {
    record.set_reason(declined.what());
    made.fatal = made.declined = true;
  } catch (const RoundCancelled&) {
    in_flight_.end_attempt(false);
    throw;
  } catch (...) {
    if (is_machine_fault()) {
      in_flight_.end_attempt(false);
      throw;
    }
    record.set_reason(fmt::format("round {} failed at {}: {}", round.round, host_.place, current_error()));
    made.fatal = true;
  }
  in_flight_.end_attempt(record.ok());
  open.journal.write(record, host_.broker.take_traffic(), open.state.averaged);
  if (record.ok()) {
    note_slow_sites(open, record, round.rounds);
    record.mutable_appended()->insert(open.appended.begin(), open.appended.end());
  }
  made.next = std::move(open.state);
  made.contributions = std::move(view.contributions());
  made.finishes_early = view.finishes_early();
  return made;
}

bool RoundLoop::sends_model_next(const Controller& controller, const Attempt& attempt) const {
  return controller.sends_model_to_all() && attempt.round.round < attempt.round.rounds && !attempt.finishes_early &&
         !host_.spec.terms.task_data && host_.components.filters(FilterPoint::data_leaving_server).empty();
}

void RoundLoop::send_ahead(const JobState& next, const EncodedTensors& model) {
  const auto task = std::make_shared<PostedTask>(
      PostedTask{.tensors = model.blob, .changes = progress_.history.add(model.blob, model.digest)});
  task->message.set_digest(model.digest);
  task->message.set_size(model.blob.size());
  const Attendance attendance = host_.broker.attendance();
  std::set<std::string> agents;
  for (const std::string& site : std::views::keys(next.members))
    if (!next.external.contains(site) && !attendance.left.contains(site)) agents.insert(host_.roster.agent_of(site));
  host_.broker.send_ahead(task, agents);
}

void RoundLoop::commit(Attempt& attempt, const RoundPolicy& policy) {
  const proto::RoundRecord& record = attempt.record;
  // A site's worker may have been started again during the round.
  host_.check_plugins(attempt.next.members, attempt.next);
  proto::Checkpoint& position = attempt.next.stored;
  position.set_sequence(record.sequence());
  position.set_controller(record.controller() + (attempt.finishes_early ? 1 : 0));
  position.set_round(attempt.finishes_early ? 0 : record.round());
  position.set_skipped(record.ok() ? 0 : position.skipped() + 1);
  const Attendance attendance = host_.broker.attendance();
  *position.mutable_leaves() = encode_leaves(attendance.left);
  *position.mutable_absent() = encode_leaves(membership_.absent(attempt.next.members, attendance));
  committer_.commit(attempt, policy);
  progress_.committed = std::move(attempt.next);
  add_appended(progress_.appended, record);
  progress_.refused.clear();
  progress_.failed_attempts = progress_.counted_failures = progress_.repeats = 0;
}

void RoundLoop::handle_failure(Attempt& attempt, const RoundPolicy& policy) {
  const proto::RoundRecord& record = attempt.record;
  // What has left a site is spent, whether it counted or not.
  *progress_.committed.stored.mutable_privacy() = attempt.next.stored.privacy();
  if (attempt.fatal) {
    committer_.record_failure(record);
    if (attempt.declined) throw SitesDeclined(record.reason());
    throw Error(record.reason());
  }
  // Neither a restart nor an admin's `site disable` is a failure. The attempt keeps its number, and so its cohort. The
  // bound is for a site that says every time that it has lost its keys.
  const bool disabled = std::ranges::any_of(record.sites(), [this](const proto::RoundRecord::Site& site) {
    return !site.cause().empty() && host_.roster.disabled(site.name());
  });
  if (constexpr int most_repeats = 100;
      (progress_.causes.interrupted || disabled) && ++progress_.repeats <= most_repeats)
    return host_.components.log().info("round {} starts again: {}", record.round(), record.reason());
  host_.components.log().warning("attempt {} at round {} failed: {}", record.attempt(), record.round(),
                                 record.reason());
  ++progress_.failed_attempts;
  if (membership_.leave_out_newcomers(record, progress_.committed.members)) return committer_.record_failure(record);

  const int in_a_row = progress_.committed.stored.skipped() + ++progress_.counted_failures;
  if ((policy.skip_failed || attempt.skips) && in_a_row < policy.max_failed_rounds) {
    Attempt skipped{.round = attempt.round, .record = record, .next = progress_.committed};
    commit(skipped, policy);
    if (attempt.skips || attempt.round.round == attempt.round.rounds) return;
    return wait_to_retry(record, policy, in_a_row);
  }
  committer_.record_failure(record);
  if (in_a_row >= policy.max_failed_rounds)
    throw Error(in_a_row == 1 ? record.reason() : fmt::format("{} ({} failures in a row)", record.reason(), in_a_row));
  wait_to_retry(record, policy, in_a_row);
}

void RoundLoop::wait_to_retry(const proto::RoundRecord& failed, const RoundPolicy& policy, int in_a_row) {
  // A site that has left, or whose task an admin has aborted, is no fault to wait out.
  const Attendance attendance = host_.broker.attendance();
  const auto is_settled = [&](const proto::RoundRecord::Site& site) {
    return attendance.left.contains(site.name()) || site.status() == to_string(Status::task_aborted);
  };
  if (progress_.causes.lasting || std::ranges::any_of(failed.sites(), is_settled)) return;
  const Duration first = policy.retry_delay.value_or(host_.retry_delay);
  const Duration longest = std::max<Duration>(first, std::chrono::minutes(10));
  Duration delay = first;
  for (int failure = 1; failure < in_a_row && delay < longest; ++failure) delay = std::min(3 * delay, longest);
  const std::int64_t due = unix_time() + std::chrono::ceil<std::chrono::seconds>(delay).count();
  host_.signals.set_waiting(
      fmt::format("trying again at {}, {} after {} of the {} failures in a row that would end the job: {}",
                  format_time(due), format_duration(delay), in_a_row, policy.max_failed_rounds, failed.reason()));
  for (const Instant end = host_.time.now() + delay; host_.time.now() < end;) {
    check_job();
    host_.time.wait_until(std::min(end, host_.time.now() + look_again));
  }
}

void RoundLoop::check_job() {
  if (host_.stop.stop_requested()) throw RoundCancelled();
  if (const auto cause = host_.signals.system_error()) {
    TaskContext context(host_.components);
    host_.components.announce(Event::fatal_system_error, context);
    throw FatalError(*cause);
  }
  membership_.announce_changes();
}

void RoundLoop::check_attempt(const TaskInfo& round, const RoundPolicy& policy, Instant began) {
  if (policy.round_timeout && host_.time.now() - began > *policy.round_timeout)
    throw RoundFailed(fmt::format("round {} ran out of its round_timeout of {} {}", round.round,
                                  format_duration(*policy.round_timeout), host_.signals.waiting_for()));
  if (const auto cause = host_.signals.take_task_error()) {
    TaskContext context(host_.components, {.task = round});
    host_.components.announce(Event::fatal_task_error, context);
    throw RoundFailed(*cause);
  }
}

}  // namespace muster
