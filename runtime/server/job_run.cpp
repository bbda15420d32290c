#include "server/job_run.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster {
namespace {

constexpr std::size_t all_attempts = std::numeric_limits<int>::max();

}  // namespace

JobRun::JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive)
    : server_(server),
      record_(std::move(record)),
      archive_(std::move(archive)),
      log_(archive_->open_log(server.quiet)),
      exchange_(record_.id(), server.roster, server.spool_folder, log_) {
  const proto::Checkpoint last = archive_->latest().value_or(proto::Checkpoint());
  for (const auto& departure : last.departures()) exchange_.dismiss(departure.site(), departure.sentence());
  for (const auto& member : last.members()) exchange_.invite(server_.roster.speaker_of(member.site()));
}

void JobRun::start(Ended ended) {
  thread_ = std::jthread([this, ended = std::move(ended)](const std::stop_token& stop) {
    std::optional<std::string> failure;
    try {
      execute(stop);
    } catch (...) {
      failure = current_error();
    }
    committed_.reset();
    encoder_ = {};
    if (!stop.stop_requested())
      ended(failure ? proto::JobRecord::FAILED : proto::JobRecord::COMPLETED, failure.value_or(""));
    finished_ = true;
  });
}

RunSetup JobRun::setup(const LoadedJob& job) {
  const auto raise = [this](std::optional<std::string>& error) {
    return [this, &error](const std::string& cause) {
      {
        const std::scoped_lock lock(mutex_);
        if (!error) error = cause;
      }
      exchange_.wake();
    };
  };
  const auto log_metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    log_.info("round {}, step {}: {} = {}", task.round, step, name, value);
  };
  return {.job = {record_.id(), job.spec.name, archive_->job_folder()},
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

void JobRun::execute(const std::stop_token& stop) {
  stop_ = stop;
  const OpenedBundle bundle = read_bundle(bundle_of(record_));
  // The working copy is made afresh, so what runs is what was signed, whatever has happened on the disk since.
  std::filesystem::remove_all(archive_->job_folder());
  unpack_files(bundle.files, archive_->submission().open(record_.contents()), archive_->job_folder());
  LoadedJob job(bundle, archive_->job_folder(), server_.code);
  Run run(setup(job), job.catalog);
  try {
    run.start();
    begin(run, job.spec);
    const std::vector<Controller*> controllers = run.controllers();
    while (std::cmp_less(committed_->stored.controller(), controllers.size())) {
      Controller& controller = *controllers[committed_->stored.controller()];
      if (controller.rounds() < 1) throw Error("a controller needs at least one round");
      run_round(run, controller, job.spec);
    }
  } catch (...) {
    run.end();
    throw;
  }
  run.end();
}

void JobRun::begin(Run& run, const JobSpec& spec) {
  if (const auto checkpoint = archive_->latest()) {
    committed_ = JobState::restore(*archive_, *checkpoint);
    log_.info("going on after round {}", checkpoint->sequence());
    return;
  }
  JobState initial;
  if (spec.model) {
    TaskContext context(run, {.state = &initial.components});
    initial.model.tensors = context.model().initial_weights(context);
  }
  initial.members = gather(run, spec.sites);
  initial.commit(*archive_, encoder_, nullptr);
  committed_ = std::move(initial);
}

std::map<std::string, std::string> JobRun::gather(Run& run, const SiteNeeds& needs) {
  while (true) {
    check_in(run);
    const Attendance attendance = exchange_.attendance();
    auto members = committed_ ? committed_->members : std::map<std::string, std::string>();
    std::vector<std::string> preparing;
    for (const std::string& speaker : attendance.invited) {
      for (const std::string& site : server_.roster.sites_of(speaker)) {
        if (attendance.retired.contains(site) || !needs.allows(site))
          members.erase(site);
        else if (members.contains(site) || server_.roster.lost(site))
          continue;
        else if (attendance.joined.contains(speaker))
          members.try_emplace(site);
        else
          preparing.push_back(site);
      }
    }
    const auto names = std::views::keys(members);
    const std::string shortfall = needs.shortfall({names.begin(), names.end()});
    // The first round waits for all who were asked, so that it does not depend on whose worker starts fastest.
    if (shortfall.empty() && (committed_ || preparing.empty())) {
      set_waiting("");
      announce_sites(run, members);
      return members;
    }
    if (preparing.empty() && !attendance.retired.empty())
      throw Error(fmt::to_string(fmt::join(sentences_of(encode_departures(attendance.retired)), "; ")));
    set_waiting(preparing.empty() ? "waiting for " + shortfall
                                  : "waiting for " + list_names(preparing) + " to prepare the job");
    exchange_.await_attendance(Clock::now() + Duration(250), stop_);
  }
}

void JobRun::run_round(Run& run, Controller& controller, const JobSpec& spec) {
  refused_.clear();
  int attempt = 1;
  // Failures from before a restart still count.
  if (announced_.empty())
    for (const auto& earlier : archive_->attempts(0, all_attempts))
      if (earlier.sequence() == committed_->stored.sequence() + 1) ++attempt;
  for (int failures = attempt - 1;; ++attempt) {
    const proto::RoundRecord record = attempt_round(run, controller, spec, attempt);
    if (record.ok()) return;
    if (dismiss_newcomers(record) || ++failures < controller.max_failed_rounds()) continue;
    throw Error(failures == 1 ? record.reason() : fmt::format("{} (tried {} times)", record.reason(), failures));
  }
}

bool JobRun::dismiss_newcomers(const proto::RoundRecord& failed) {
  bool dismissed = false;
  for (const auto& site : failed.sites()) {
    if (site.cause().empty() || site.status() == to_string(Status::task_aborted) ||
        committed_->members.contains(site.name()))
      continue;
    exchange_.dismiss(site.name(), fmt::format("{} joined late and failed in its first round, so it is left out: {}",
                                               site.name(), site.cause()));
    dismissed = true;
  }
  return dismissed;
}

proto::RoundRecord JobRun::attempt_round(Run& run, Controller& controller, const JobSpec& spec, int attempt) {
  auto members = gather(run, spec.sites);
  const Instant began = Clock::now();
  const proto::Checkpoint& last = committed_->stored;
  const TaskInfo info{
      .controller = last.controller(), .round = last.round() + 1, .rounds = controller.rounds(), .attempt = attempt};
  proto::RoundRecord record;
  record.set_sequence(last.sequence() + 1);
  record.set_controller(info.controller);
  record.set_round(info.round);
  record.set_attempt(attempt);

  const auto check = [&] {
    check_in(run);
    std::unique_lock lock(mutex_);
    const auto cause = std::exchange(task_error_, std::nullopt);
    lock.unlock();
    if (!cause) return;
    TaskContext context(run, {.task = info});
    run.announce(Event::fatal_task_error, context);
    throw RoundFailed(*cause);
  };
  std::optional<OpenRound> round;
  round.emplace(RoundHost{run, controller, exchange_, server_.roster, encoder_, *committed_, refused_,
                          server_.kit.identity.name, stop_, check},
                info, std::move(members));
  std::exception_ptr fatal;
  try {
    run.fire(Event::round_start, round->context());
    controller.run_round(*round);
    run.fire(Event::round_end, round->context());
    check();
    record.set_ok(true);
  } catch (const RoundFailed& failure) {
    record.set_reason(failure.what());
  } catch (const RoundCancelled&) {
    throw;
  } catch (...) {
    record.set_reason(fmt::format("round {} failed at the server: {}", info.round, current_error()));
    fatal = std::make_exception_ptr(Error(record.reason()));
  }
  round->describe_in(record);
  record.set_duration_ms(std::chrono::duration<double, std::milli>(Clock::now() - began).count());
  JobState next = std::move(round->state());
  const bool last_round = round->finishes_early() || info.round >= info.rounds;
  round.reset();

  if (!record.ok()) {
    exchange_.drop_attempt(info);
    archive_->record_failure(record);
    if (fatal) std::rethrow_exception(fatal);
    log_.warning("attempt {} at round {} failed: {}", attempt, info.round, record.reason());
    return record;
  }
  next.stored.set_sequence(record.sequence());
  next.stored.set_controller(info.controller + (last_round ? 1 : 0));
  next.stored.set_round(last_round ? 0 : info.round);
  *next.stored.mutable_departures() = encode_departures(exchange_.attendance().retired);
  next.commit(*archive_, encoder_, &record);
  committed_ = std::move(next);
  log_.info("round {} of {} is committed", info.round, info.rounds);
  return record;
}

void JobRun::check_in(Run& run) {
  if (stop_.stop_requested()) throw RoundCancelled();
  std::unique_lock lock(mutex_);
  const auto cause = system_error_;
  lock.unlock();
  if (cause) {
    TaskContext context(run);
    run.announce(Event::fatal_system_error, context);
    throw FatalError(*cause);
  }
  const std::uint64_t changes = server_.roster.changes();
  if (std::exchange(roster_changes_, changes) == changes) return;
  for (auto& [site, lost] : announced_) {
    if (server_.roster.lost(site) == lost) continue;
    lost = !lost;
    log_.write(lost ? LogLevel::warning : LogLevel::info, site + (lost ? " is lost" : " is back"));
    TaskContext context(run, {.site = site});
    run.announce(lost ? Event::site_lost : Event::site_joined, context);
  }
}

void JobRun::announce_sites(Run& run, const std::map<std::string, std::string>& members) {
  std::vector<std::string> added;
  for (const auto& [site, version] : members)
    if (announced_.emplace(site, false).second) added.push_back(site);
  if (!added.empty()) log_.info("taking part: {}", list_names(added));
  for (const std::string& site : added) {
    TaskContext context(run, {.site = site});
    run.announce(Event::site_joined, context);
  }
}

void JobRun::set_waiting(std::string reason) {
  const std::scoped_lock lock(mutex_);
  waiting_ = std::move(reason);
}

std::string JobRun::waiting_for() const {
  std::map<std::string, std::vector<std::string>> by_task;
  for (const SiteActivity& activity : exchange_.activity())
    by_task[describe(activity.task)].push_back(activity.site + (server_.roster.lost(activity.site) ? " (lost)" : ""));
  std::vector<std::string> parts;
  parts.reserve(by_task.size());
  for (const auto& [task, sites] : by_task)
    parts.push_back(fmt::format("waiting for {} to finish {}", list_names(sites), task));
  const std::scoped_lock lock(mutex_);
  return parts.empty() ? waiting_ : fmt::to_string(fmt::join(parts, "; "));
}

}  // namespace muster
