#include "server/jobs/job_run.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/job/option_value.hpp"
#include "server/results/tensorboard.hpp"

namespace muster {
namespace {

constexpr std::size_t all_attempts = std::numeric_limits<int>::max();

/// Asks one site for the first model, as a round 0.
class FirstModel final : public Controller {
 public:
  explicit FirstModel(std::string site) : site_(std::move(site)) {}

  int rounds() const override { return 0; }
  void run_round(Round& round) override {
    Outcome outcome = round.broadcast(
        {.name = "submit_model", .accept = {.kinds = {PayloadKind::weights}, .finite = true}}, {.sites = {site_}});
    if (outcome.ok() ? !outcome.results.front().payload.withheld.empty()
                     : std::ranges::count(outcome.failures, Status::task_result_filter_error, &Result::status) > 0)
      throw RoundFailed(
          fmt::format("the policy of {} does not let a whole model leave; give the model as a file", site_));
    outcome.require_ok();
    round.model().tensors = std::move(outcome.results.front().payload.tensors);
    if (round.model().tensors.empty()) throw RoundFailed(site_ + " answered the task \"submit_model\" with no tensors");
  }

 private:
  std::string site_;
};

}  // namespace

JobRun::JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive)
    : server_(server),
      record_(std::move(record)),
      archive_(std::move(archive)),
      log_(archive_->open_log(server.quiet)),
      broker_(record_.id(), server.roster, server.spool_folder, server.config.results, log_),
      bundle_(bundle_of(record_)) {
  const proto::Checkpoint last = archive_->latest().value_or(proto::Checkpoint());
  for (const auto& leave : last.leaves()) broker_.leave_out(leave.site(), leave.sentence());
}

void JobRun::start(Ended ended) {
  const proto::Checkpoint last = archive_->latest().value_or(proto::Checkpoint());
  for (const auto& member : last.members()) broker_.invite(server_.roster.agent_of(member.site()));
  thread_ = std::jthread([this, ended = std::move(ended)](const std::stop_token& stop) {
    auto state = proto::JobRecord::COMPLETED;
    std::string reason;
    try {
      execute(stop);
    } catch (const CannotLoadJob& error) {
      state = proto::JobRecord::PAUSED;
      reason = fmt::format(
          "{}. Mend that and resume the job, or go on with `muster job clone {} --from-round last --set PATH=VALUE`",
          error.what(), id());
    } catch (...) {
      state = proto::JobRecord::FAILED;
      reason = current_error();
    }
    committed_.reset();
    encoder_ = {};
    if (!stop.stop_requested()) ended(state, reason);
    finished_ = true;
  });
}

HostSetup JobRun::setup(const LoadedJob& job) {
  const auto raise = [this](std::optional<std::string>& error) {
    return [this, &error](const std::string& cause) {
      {
        const std::scoped_lock lock(mutex_);
        if (!error) error = cause;
      }
      broker_.wake();
    };
  };
  const auto log_metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    log_.info("round {}, step {}: {} = {}", task.round, step, name, value);
    append_report(archive_->points_folder() / server_.kit.identity.name, point_event(name, value, step));
  };
  return {.job = job.spec.info(record_.id()),
          .seed = job.spec.seed,
          .model = job.spec.model,
          .components = job.spec.server,
          .abort = stop_,
          .log = log_,
          .hooks = {.sign = [this](std::string_view message) { return server_.kit.sign(message); },
                    .metric = log_metric,
                    .fatal_task_error = raise(task_error_),
                    .fatal_system_error = raise(system_error_)}};
}

void JobRun::retune(proto::Bundle bundle) {
  const std::scoped_lock lock(mutex_);
  bundle_ = std::move(bundle);
}

void JobRun::execute(const std::stop_token& stop) {
  stop_ = stop;
  const auto current_bundle = [this] {
    const std::scoped_lock lock(mutex_);
    return read_bundle(bundle_);
  };
  archive_->unpack(current_bundle().files, record_.contents());
  for (bool done = false; !done;) {
    const OpenedBundle bundle = current_bundle();
    LoadedJob job(bundle, archive_->job_folder(), server_.config.code);
    ComponentHost run(setup(job), job.catalog);
    Stage stage{run, job.spec, {run, job.spec.sites, broker_, server_.roster}, bundle.retunes};
    try {
      run.start();
      done = run_controllers(stage);
    } catch (...) {
      run.end();
      throw;
    }
    run.end();
  }
}

bool JobRun::run_controllers(Stage& stage) {
  if (!committed_) begin(stage);
  const std::vector<Controller*> controllers = stage.run.controllers();
  while (true) {
    if (const std::scoped_lock lock(mutex_); bundle_.retunes_size() != stage.retunes) return false;
    proto::Checkpoint& position = committed_->stored;
    if (std::cmp_greater_equal(position.controller(), controllers.size())) return true;
    Controller& controller = *controllers[position.controller()];
    if (position.round() < controller.rounds()) {
      attempt_round(stage, controller);
    } else {
      // Moving on is not stored until the next commit, so a retune or a clone can still give a controller more rounds.
      position.set_controller(position.controller() + 1);
      position.set_round(0);
    }
  }
}

void JobRun::begin(Stage& stage) {
  if (const auto checkpoint = archive_->latest()) {
    committed_ = restore_state(*archive_, *checkpoint);
    log_.info("going on after round {}", checkpoint->sequence());
    for (const auto& earlier : archive_->attempts(0, all_attempts))
      if (earlier.sequence() > checkpoint->sequence()) failures_ = ++attempts_;
    return;
  }
  JobState initial;
  TaskContext context(stage.run, {.state = &initial.components});
  const std::string source = stage.spec.model ? context.model().from_site() : "";
  if (stage.spec.model && source.empty()) initial.model.tensors = context.model().initial_weights(context);
  initial.members = gather(stage);
  if (!source.empty()) {
    FirstModel controller(source);
    Attempt attempt =
        run_attempt(host(stage, controller, initial, [&] { check_in(stage); }), {.attempt = 1}, initial.members);
    if (!attempt.record.ok()) throw Error("there is no first model: " + attempt.record.reason());
    initial.model = std::move(attempt.next.model);
  }
  commit_state(*archive_, initial, encoder_, nullptr, {});
  committed_ = std::move(initial);
}

Members JobRun::gather(Stage& stage) {
  while (true) {
    check_in(stage);
    Membership::Roll roll = stage.membership.call_roll(committed_ ? &committed_->members : nullptr);
    if (!server_.drain_barrier.pass(id())) roll.waiting = "waiting for another server to take over";
    set_waiting(roll.waiting);
    if (roll.waiting.empty()) return std::move(roll.members);
    broker_.await_attendance(Clock::now() + Duration(250), stop_);
  }
}

RoundHost JobRun::host(Stage& stage, Controller& controller, const JobState& state, std::function<void()> check) {
  return {stage.run,    stage.spec,       controller,
          broker_,      server_.roster,   encoder_,
          state,        refused_,         server_.kit.identity.name,
          stop_,        std::move(check), [this](const std::string& reason) { set_waiting(reason); },
          stage.retunes};
}

void JobRun::attempt_round(Stage& stage, Controller& controller) {
  Members members = gather(stage);
  const Instant began = Clock::now();
  RoundPolicy policy = controller.policy();
  const proto::Checkpoint& last = committed_->stored;
  const TaskInfo info{.controller = last.controller(),
                      .round = last.round() + 1,
                      .rounds = controller.rounds(),
                      .attempt = attempts_ + 1};
  Attempt attempt = run_attempt(host(stage, controller, *committed_, [&] { check_round(stage, info, policy, began); }),
                                info, std::move(members));
  server_.counters.count(attempt.record);
  if (attempt.record.ok()) {
    commit(std::move(attempt.next), attempt.record, attempt.finishes_early, policy);
    return log_.info("round {} of {} is committed", info.round, info.rounds);
  }
  // What has left a site is spent, whether it counted or not.
  *committed_->stored.mutable_privacy() = attempt.next.stored.privacy();
  policy.skip_failed = policy.skip_failed || attempt.skips;
  if (!attempt.fatal) return handle_failure(stage, attempt.record, policy);
  archive_->record_failure(attempt.record);
  throw Error(attempt.record.reason());
}

void JobRun::handle_failure(Stage& stage, const proto::RoundRecord& record, const RoundPolicy& policy) {
  log_.warning("attempt {} at round {} failed: {}", record.attempt(), record.round(), record.reason());
  ++attempts_;
  const bool counts = !stage.membership.leave_out_newcomers(record, committed_->members);
  const int in_a_row = committed_->stored.skipped() + (counts ? ++failures_ : failures_);
  if (counts && policy.skip_failed && in_a_row < policy.max_failed_rounds)
    return commit(*committed_, record, false, policy);
  archive_->record_failure(record);
  if (counts && in_a_row >= policy.max_failed_rounds)
    throw Error(in_a_row == 1 ? record.reason() : fmt::format("{} ({} failures in a row)", record.reason(), in_a_row));
}

void JobRun::commit(JobState next, const proto::RoundRecord& record, bool finishes_early, const RoundPolicy& policy) {
  next.stored.set_sequence(record.sequence());
  next.stored.set_controller(record.controller() + (finishes_early ? 1 : 0));
  next.stored.set_round(finishes_early ? 0 : record.round());
  next.stored.set_skipped(record.ok() ? 0 : next.stored.skipped() + 1);
  *next.stored.mutable_leaves() = encode_leaves(broker_.attendance().left);
  commit_state(*archive_, next, encoder_, &record, policy);
  committed_ = std::move(next);
  refused_.clear();
  attempts_ = failures_ = 0;
}

void JobRun::check_round(Stage& stage, const TaskInfo& info, const RoundPolicy& policy, Instant began) {
  check_in(stage);
  if (policy.round_timeout && Clock::now() - began > *policy.round_timeout)
    throw RoundFailed(fmt::format("round {} ran out of its round_timeout of {} {}", info.round,
                                  format_duration(*policy.round_timeout), waiting_for()));
  std::unique_lock lock(mutex_);
  const auto cause = std::exchange(task_error_, std::nullopt);
  lock.unlock();
  if (!cause) return;
  TaskContext context(stage.run, {.task = info});
  stage.run.announce(Event::fatal_task_error, context);
  throw RoundFailed(*cause);
}

void JobRun::check_in(Stage& stage) {
  if (stop_.stop_requested()) throw RoundCancelled();
  std::unique_lock lock(mutex_);
  const auto cause = system_error_;
  lock.unlock();
  if (cause) {
    TaskContext context(stage.run);
    stage.run.announce(Event::fatal_system_error, context);
    throw FatalError(*cause);
  }
  stage.membership.announce_changes();
}

void JobRun::set_waiting(std::string reason) {
  const std::scoped_lock lock(mutex_);
  waiting_ = std::move(reason);
}

std::string JobRun::waiting_for() const {
  std::map<std::string, std::vector<std::string>> by_task;
  for (const SiteActivity& activity : broker_.activity())
    by_task[describe(activity.task)].push_back(activity.site + (server_.roster.lost(activity.site) ? " (lost)" : ""));
  std::vector<std::string> parts;
  parts.reserve(by_task.size());
  for (const auto& [task, sites] : by_task)
    parts.push_back(fmt::format("waiting for {} to finish {}", list_names(sites), task));
  if (const std::scoped_lock lock(mutex_); parts.empty() && !waiting_.empty()) parts.push_back(waiting_);
  for (const std::string& agent : broker_.attendance().outdated)
    parts.push_back(agent + " needs an upgrade: one of its installed plugins must be built again");
  return fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace muster
