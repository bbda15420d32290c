#include "server/jobs/job_run.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "server/results/tensorboard.hpp"

namespace muster {
JobRun::JobRun(const ServerParts& server, proto::JobRecord record, std::shared_ptr<JobArchive> archive)
    : server_(server),
      record_(std::move(record)),
      archive_(std::move(archive)),
      log_(archive_->open_log(server.quiet)),
      broker_(record_.id(), server.roster, server.spool_folder, server.config.results, log_),
      signals_(broker_, server.roster),
      bundle_(bundle_of(record_)) {}

void JobRun::start(Ended ended) {
  StoredRounds::recall_sites(*archive_, broker_, server_.roster);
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
    } catch (const SitesDeclined& declined) {
      // The sites of an earlier release took this job, so the cause may be a rule that is new.
      const bool predates = record_.api_version() < static_cast<std::uint32_t>(api_version);
      state = predates ? proto::JobRecord::PAUSED : proto::JobRecord::FAILED;
      reason = declined.what();
      if (predates)
        reason += fmt::format(
            ". The job began under an earlier Muster. Resume it once the sites allow it, or go on with `muster job "
            "clone {} --from-round last --set PATH=VALUE`",
            id());
    } catch (...) {
      state = proto::JobRecord::FAILED;
      reason = current_error();
    }
    if (!stop.stop_requested()) ended(state, reason);
    finished_ = true;
  });
}

HostSetup JobRun::setup(const LoadedJob& job, const std::stop_token& stop) {
  const auto log_metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    log_.info("round {}, step {}: {} = {}", task.round, step, name, value);
    append_report(archive_->points_folder() / server_.kit.identity.name, point_event(name, value, step));
  };
  return {.job = job.spec.info(record_.id()),
          .seed = job.spec.seed,
          .model = job.spec.model,
          .components = job.spec.server,
          .abort = stop,
          .log = log_,
          .hooks = {.sign = [this](std::string_view message) { return server_.kit.sign(message); },
                    .metric = log_metric,
                    .fatal_task_error = [this](const std::string& cause) { signals_.raise_task_error(cause); },
                    .fatal_system_error = [this](const std::string& cause) { signals_.raise_system_error(cause); }}};
}

void JobRun::retune(proto::Bundle bundle) {
  const std::scoped_lock lock(mutex_);
  bundle_ = std::move(bundle);
}

proto::Bundle JobRun::bundle() const {
  const std::scoped_lock lock(mutex_);
  return bundle_;
}

int JobRun::retunes() const {
  const std::scoped_lock lock(mutex_);
  return bundle_.retunes_size();
}

void JobRun::execute(const std::stop_token& stop) {
  archive_->unpack(read_bundle(bundle()).files, record_.contents());
  RealTime time(broker_, stop);
  StoredRounds rounds(*archive_, log_, [this](const proto::RoundRecord& attempt) { server_.counters.count(attempt); });
  const auto hold = [this]() -> std::string {
    return server_.drain_barrier.pass(id()) ? "" : "waiting for another server to take over";
  };
  for (bool done = false; !done;) {
    const OpenedBundle opened = read_bundle(bundle());
    LoadedJob job(opened, archive_->job_folder(), server_.config.code);
    ComponentHost components(setup(job, stop), job.catalog);
    const RoundHost host{.components = components,
                         .spec = job.spec,
                         .broker = broker_,
                         .roster = server_.roster,
                         .time = time,
                         .signals = signals_,
                         .name = server_.kit.identity.name,
                         .stop = stop,
                         .retunes = opened.retunes,
                         .hold = hold};
    try {
      components.start();
      done = rounds.run(host, [&] { return retunes() == opened.retunes; });
    } catch (...) {
      components.end();
      throw;
    }
    components.end();
  }
}

}  // namespace muster
