#include <cmath>

#include <muster/controller_kit.hpp>
#include <muster/text.hpp>

#include "core/plugins/catalog.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/round_loop.hpp"
#include "testing/open_sum.hpp"
#include "testing/scripted_sites.hpp"

namespace muster {

namespace {

/// Stands in for the job's `model` entry, which a controller may ask for its buffers.
class GivenModel final : public Model {
 public:
  std::vector<Tensor> initial_weights(Context& /*context*/) override {
    throw Error("the test has given the first model");
  }
};

}  // namespace

/// What outlasts a restart.
class ControllerKit::Job final : public Committer {
 public:
  explicit Job(Setup given) : setup(std::move(given)) {
    for (const std::filesystem::path& plugin : setup.plugins) catalog_.load(plugin);
    catalog_.use(OwnOptions::parse(setup.components));
    Setting root;
    root.put("name", Setting::scalar("test"));
    root.put("server", {}).put("controllers", {}).add(parse_yaml(setup.controller, "controller"));
    catalog_.add<GivenModel>("kit.given");
    if (!setup.model.tensors.empty()) root.put("model", {}).put("type", Setting::scalar("kit.given"));
    if (!setup.data.empty()) root.put("data", parse_yaml(setup.data, "data"));
    spec_ = parse_job(to_yaml(root), std::filesystem::current_path(), {}, "the controller's entry");
    for (const ScriptedSite& site : setup.sites)
      if (!committed().members.try_emplace(site.name).second || site.name.empty())
        throw InputError("each scripted site needs a name of its own");
    committed().model = setup.model;
    start();
  }

  void start() {
    JobInfo info = spec_.info("test");
    info.min_sites = setup.sites.size();

    std::tie(info.submitter, info.org) = std::pair("admin", "test");
    server_.reset();
    server_ = std::make_unique<Server>(*this, info);
    controller().check(info);
    server_->components.start();
  }

  void restart() {
    JobState state = committed();
    state.components = DurableState::decode(state.components.encode().joined());
    state.model = decode_payload(encode_head(state.model), encode_tensors(state.model.tensors).joined());
    Appended kept = appended();
    progress_.emplace().committed = std::move(state);
    progress_->appended = std::move(kept);
    start();
  }

  ControllerKit::Attempt run_round() {
    if (finished()) throw Error("the controller has run all of its rounds");
    last_.reset();
    // The loop asks before each attempt whether to go on.
    server_->loop.run(controller(), [this] {
      if (!last_) server_->sites.begin_attempt();
      return !last_;
    });
    if (finished()) server_->components.end();
    return last_.value();
  }

  bool finished() { return committed().stored.controller() > 0 || committed().stored.round() >= controller().rounds(); }
  JobState& committed() { return progress_->committed; }
  const Appended& appended() const { return progress_->appended; }

  Setup setup;
  std::vector<std::string> log;

 private:
  /// What a restart begins afresh.
  struct Server {
    Server(Job& job, const JobInfo& info)
        : sites(job.setup.sites, job.clock_),
          signals(sites.broker, sites.roster),
          components(
              {.job = info,
               .model = job.spec_.model,
               .components = job.spec_.server,
               .hooks = {
                   .log = [&job](std::string_view line) { job.log.emplace_back(line); },
                   .fatal_task_error = [this](const std::string& cause) { signals.raise_task_error(cause); },
                   .fatal_system_error = [this](const std::string& cause) { signals.raise_system_error(cause); }}},
              job.catalog_),
          host{.components = components,
               .spec = job.spec_,
               .broker = sites.broker,
               .roster = sites.roster,
               .time = sites,
               .signals = signals,
               .name = "server",
               .protocols = open_sums},
          membership(components, {}, Membership::Newcomers::stay_out, sites.broker, sites.roster),
          loop(host, *job.progress_, membership, job) {}

    ScriptedSites sites;
    RoundSignals signals;
    ComponentHost components;
    RoundHost host;
    Membership membership;
    RoundLoop loop;
  };

  Controller& controller() { return *server_->components.controllers().front(); }

  void commit(muster::Attempt& attempt, const RoundPolicy& /*policy*/) override { note(attempt.record); }
  void record_failure(const proto::RoundRecord& record) override { note(record); }

  void note(const proto::RoundRecord& record) {
    last_ = {.round = record.round(),
             .ok = record.ok(),
             .reason = record.reason(),
             .duration = Duration(std::llround(record.duration_ms()))};
    for (const proto::RoundRecord::Site& site : record.sites()) last_->sites[site.name()] = site.status();
  }

  Catalog catalog_;
  JobSpec spec_;
  Instant clock_ = Instant() + std::chrono::hours(1);
  std::optional<JobProgress> progress_{std::in_place};
  std::optional<ControllerKit::Attempt> last_;
  std::unique_ptr<Server> server_;
};

ControllerKit::ControllerKit(Setup setup) : job_(std::make_unique<Job>(std::move(setup))) {}
ControllerKit::~ControllerKit() = default;

ControllerKit::Attempt ControllerKit::run_round() { return job_->run_round(); }
bool ControllerKit::finished() const { return job_->finished(); }
void ControllerKit::restart() { job_->restart(); }

std::vector<ControllerKit::Attempt> ControllerKit::run() {
  std::vector<Attempt> attempts;
  while (!finished()) attempts.push_back(run_round());
  return attempts;
}

ScriptedSite& ControllerKit::site(const std::string& name) {
  std::vector<std::string> names;
  for (ScriptedSite& site : job_->setup.sites)
    if (names.emplace_back(site.name) == name) return site;
  throw Error(fmt::format("there is no scripted site \"{}\"{}", name, suggest(name, names)));
}

const Payload& ControllerKit::model() const { return job_->committed().model; }
std::map<std::string, Metrics> ControllerKit::metrics() const { return job_->committed().metrics; }
std::map<std::string, Bytes> ControllerKit::files() const {
  std::map<std::string, Bytes> all = files_of_parts(job_->committed().stored, job_->appended());
  all.insert(job_->committed().new_files.begin(), job_->committed().new_files.end());
  return all;
}
std::vector<std::string> ControllerKit::warnings() const { return warnings_of(job_->committed().stored); }
const std::vector<std::string>& ControllerKit::log() const { return job_->log; }

std::optional<Payload> ControllerKit::state(const std::string& key) const {
  const auto& entries = job_->committed().components.entries;
  return entries.contains(key) ? std::optional(entries.at(key)) : std::nullopt;
}

}  // namespace muster
