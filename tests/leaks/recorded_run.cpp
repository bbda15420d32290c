#include "leaks/recorded_run.hpp"

#include <list>

#include <fmt/format.h>

#include "core/base/file.hpp"
#include "core/job/job_check.hpp"
#include "core/job/job_traits.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/round_loop.hpp"
#include "site/release/report_release.hpp"
#include "site/worker/task_pipeline.hpp"
#include "support/memory_message.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

/// A site's agent and worker, whose channel ends at the broker.
class RecordedSite final : public Channel {
 public:
  RecordedSite(std::string name, const fs::path& workspace, const Json& config, const std::string& job,
               TaskBroker& broker, Recording& recording)
      : name_(std::move(name)),
        workspace_(workspace),
        audit_(workspace),
        reports_(job, &audit_, {}),
        broker_(broker),
        recording_(recording) {
    write_file(workspace / "site.yml", config.dump());
    config_ = SiteConfig::load(workspace / "site.yml");
    reports_.use(config_.policy);
  }

  void start(const fs::path& folder, const Stage& stage, const std::vector<std::string>& jobs, const Kit& kit,
             Catalog& catalog) {
    try {
      job_ = load_job(folder, stage.overrides);
      add_traits(job_, catalog);
      config_.policy.check_job(job_, name_);
      pipeline_.emplace(PipelineSetup{.run = config_.host_for(job_, jobs.front(), name_),
                                      .state_folder = workspace_ / "jobs" / jobs.front() / "state",
                                      .release = {.job = &job_,
                                                  .policy = config_.policy,
                                                  .workspace = workspace_,
                                                  .kit = &kit,
                                                  .audit = &audit_,
                                                  .overrides = stage.overrides,
                                                  .earlier_jobs = {jobs.begin() + 1, jobs.end()}}},
                        catalog, *this);
      pipeline_->start();
    } catch (const Error&) {
      report(leave_for_error(name_));
    }
  }

  void work() {
    if (!pipeline_ || pipeline_->leave_cause()) return;
    fetched_ = fetch_from(broker_, name_);
    if (fetched_.reply.has_task()) pipeline_->process(fetched_, [] { return false; }, {});
  }

  bool send(const Cleared& result, const std::stop_token& /*stop*/) override {
    const auto& [message, tensors] = result.answer();
    const proto::Task& task = fetched_.reply.task();
    proto::PayloadHead head = message.head();
    if (decode_payload({}, tensors.joined()).find("secure") != nullptr) head.clear_packed();
    recording_.results.push_back(
        {task, decode_payload(task.head(), fetched_.tensors), message, decode_payload(head, tensors.joined())});
    deliver_to(broker_, result.answer());
    return true;
  }

  void report(const proto::Report& given) override {
    proto::Report report = given;
    if (!reports_.clear(report, name_)) return;
    recording_.reports.MergeFrom(report);
    broker_.report(name_, report);
  }

  Fetched fetch(const std::stop_token& /*stop*/) override { return {}; }
  void pause(Duration /*time*/, const std::stop_token& /*stop*/) override {}

 private:
  const std::string name_;
  const fs::path workspace_;
  const AuditLog audit_;
  ReportRelease reports_;
  TaskBroker& broker_;
  Recording& recording_;
  SiteConfig config_;
  JobSpec job_;
  Fetched fetched_;
  std::optional<TaskPipeline> pipeline_;
};

/// The server, whose waiting is the sites' turn to work.
class Stagehand final : public Timekeeper, public Committer {
 public:
  explicit Stagehand(const std::string& job)
      : roster(
            "", {}, std::chrono::hours(1000), {}, [] {}, [this] { return now_; }),
        broker(job, roster, fs::temp_directory_path(), {}, {}),
        signals(broker, roster) {
    for (const char* site : site_names) {
      send_heartbeat(roster, site);
      broker.invite(site);
    }
  }

  Instant now() const override { return now_; }
  void wait_until(Instant /*deadline*/) override {
    now_ += Duration(10);
    if (++turns_ > 5000) throw std::logic_error("the job never ends");
    for (RecordedSite& site : sites) site.work();
  }
  void commit(Attempt& /*attempt*/, const RoundPolicy& /*policy*/) override {}
  void record_failure(const proto::RoundRecord& /*record*/) override {}
  bool hung() const { return turns_ > 5000; }

 private:
  Instant now_ = Instant() + std::chrono::hours(1);
  int turns_ = 0;

 public:
  Roster roster;
  TaskBroker broker;
  RoundSignals signals;
  std::list<RecordedSite> sites;
};

}  // namespace

RecordedRun::RecordedRun(const Json& job, fs::path job_folder, fs::path scratch, const std::map<std::string, Kit>& kits,
                         Catalog& catalog)
    : job_folder_(std::move(job_folder)), scratch_(std::move(scratch)), kits_(kits), catalog_(catalog) {
  write_file(job_folder_ / "job.yml", job.dump());
}

void RecordedRun::begin_job(const Stage& stage) {
  if (stage.begins == Stage::Begins::retuned && !jobs_.empty()) return;
  jobs_.insert(jobs_.begin(), fmt::format("job-{}", jobs_.size() + 1));
  for (const char* site : site_names)
    if (const fs::path jobs = workspace(site) / "jobs"; jobs_.size() > 1 && fs::exists(jobs / jobs_[1] / "state"))
      copy_files(jobs / jobs_[1] / "state", jobs / jobs_[0] / "state");
}

RecordedRun::Ended RecordedRun::run(const Stage& stage) {
  Ended ended;
  try {
    check_job(ended.job.emplace(load_job(job_folder_, stage.overrides)), catalog_, true);
  } catch (const InputError&) {
    return {};
  }
  begin_job(stage);
  const JobSpec& job = *ended.job;
  Stagehand server(ended.id = jobs_.front());
  for (std::size_t place = 0; const std::string site : site_names)
    server.sites
        .emplace_back(site, workspace(site), stage.sites.at(place++), ended.id, server.broker, ended.by_site[site])
        .start(job_folder_, stage, jobs_, kits_.at(site), catalog_);

  ComponentHost components({.job = job.info(ended.id), .seed = job.seed, .model = job.model, .components = job.server},
                           catalog_);
  const RoundHost host{components, job, server.broker, server.roster, server, server.signals, "server"};
  Membership membership(components, job.sites, Membership::Newcomers::join, server.broker, server.roster);
  RoundLoop loop(host, progress_, membership, server);
  progress_.failed_attempts = progress_.counted_failures = 0;
  try {
    JobState& state = progress_.committed;
    if (!has_model_) {
      TaskContext context(components, {.state = &state.components});
      const std::string source = job.model ? context.model().from_site() : "";
      state.members = loop.gather(nullptr);
      if (job.model)
        state.model = source.empty() ? Payload{.tensors = context.model().initial_weights(context)}
                                     : loop.ask_for_first_model(source);
      has_model_ = true;
    }
    const std::vector<Controller*> controllers = components.controllers();
    for (loop.gather(nullptr); loop.run(*controllers.at(state.stored.controller()), [] { return true; });) {
      if (state.stored.controller() + 1 >= std::ssize(controllers)) break;
      state.stored.set_controller(state.stored.controller() + 1);
      state.stored.set_round(0);
    }
    ended.completed = true;
  } catch (const Error&) {
    // A job may be refused, or fail. What the sites have sent until then is what counts.
    if (server.hung()) throw;
  }
  return ended;
}

}  // namespace muster::test
