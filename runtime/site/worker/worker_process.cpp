#include "site/worker/worker_process.hpp"

#include <csignal>
#include <thread>

#include <fcntl.h>
#include <unistd.h>

#include "client/server_channel.hpp"
#include "core/base/machine_fault.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/resources.hpp"
#include "core/job/retune.hpp"
#include "core/plugins/crash_report.hpp"
#include "core/plugins/job_plugins.hpp"
#include "site/link.hpp"
#include "site/mailbox.hpp"
#include "site/release/plugin_report.hpp"
#include "site/release/report_release.hpp"
#include "site/site_config.hpp"
#include "site/worker/dataset_watch.hpp"
#include "site/worker/reporter.hpp"
#include "site/worker/worker.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr Duration tick(100);

/// A simulated site runs its plugins from where they are, so that a debugger finds what lies beside them.
std::optional<KeptBuilds> builds_kept_for(const proto::WorkerSetup& setup) {
  if (setup.simulated()) return std::nullopt;
  const std::filesystem::path workspace = setup.workspace();
  return KeptBuilds(workspace / "plugins",
                    setup.has_refusal() ? "" : workspace / "jobs" / setup.job() / "plugins.json");
}

JobInfo with_submitter(JobInfo job, const proto::WorkerSetup& setup) {
  job.submitter = setup.submitter();
  job.org = setup.org();
  return job;
}

/// The files and plugins that a worker's sites are built from. Sites with the same ones share them.
class Materials {
 public:
  explicit Materials(const proto::WorkerSetup& setup)
      : setup_(setup), job_(load_job(setup.job_folder(), {setup.overrides().begin(), setup.overrides().end()})) {}

  const JobSpec& job() const { return job_; }

  /// Completes the job with its components' traits, and holds its retunes against them.
  void read_traits(const SiteConfig& config) {
    add_traits(job_, catalog(config));
    try {
      check_retunable(job_, catalog(config), std::vector(setup_.retuned().begin(), setup_.retuned().end()),
                      IfUnknown::accept);
    } catch (const InputError& error) {
      throw PolicyRefusal(error.what());
    }
  }

  SiteConfig& config(const proto::WorkerSetup::Site& site) {
    if (!configs_.contains(site.config())) {
      SiteConfig& loaded = configs_.emplace(site.config(), SiteConfig::load(site.config())).first->second;
      if (setup_.min_count() > 0) loaded.policy.min_count = setup_.min_count();
      loaded.resources.foreground = setup_.foreground();
      use_interpreter(loaded.resources, setup_.python());
      // In a simulation, other sites may need the same variables.
      if (!setup_.simulated()) loaded.code.own_options.take_from_environment();
      if (!setup_.simulated()) loaded.policy.signers.push_back({.name = setup_.submitter(), .org = setup_.org()});
      for (const proto::Participant& retuner : setup_.retuners())
        loaded.policy.signers.push_back({.name = retuner.name(), .org = retuner.org()});
    }
    return configs_.at(site.config());
  }

  /// The agent has checked the job's code against the policy.
  Catalog& catalog(const SiteConfig& config) {
    const auto [entry, added] = catalogs_.try_emplace(
        {config.code.plugins, config.code.imposed, config.code.own_options.types().empty() ? nullptr : &config});
    if (added) {
      const auto kept = builds_kept_for(setup_);
      config.code.with({setup_.plugins().begin(), setup_.plugins().end()})
          .load_plugins(entry->second, carried_, kept ? &*kept : nullptr);
    }
    return entry->second;
  }

 private:
  const proto::WorkerSetup& setup_;
  JobSpec job_;
  std::map<std::string, SiteConfig> configs_;
  const PluginFiles carried_ = plugins_of_job(setup_.job_folder());
  /// By the site's plugins, the types that it imposes, and its settings if they give options to types.
  std::map<std::tuple<std::vector<std::filesystem::path>, std::set<std::string>, const SiteConfig*>, Catalog> catalogs_;
};

/// site.yml is read anew for each job, so a slip in it can be newer than the site's start.
void check_own_options(const SiteConfig& config, const JobSpec& job, const std::string& site, Catalog& catalog) {
  if (config.code.own_options.types().empty()) return;
  std::set<std::string> used = types_in(job.site, site);
  used.merge(types_in(config.own));
  config.code.own_options.check_spelling(catalog, used);
}

/// Ends the process if a component holds up an abort for longer than `grace`.
void watch(Worker& worker, Reporter& reporter, Duration grace, const std::stop_token& stop) {
  for (int turn = 1; !AbortSignal(stop).wait_for(tick); ++turn) {
    if (turn % 5 == 0) reporter.flush();
    const auto since = worker.held_up_since();
    if (!since || Clock::now() - *since <= std::max(grace, tick)) continue;
    proto::Report report;
    report.mutable_worker_lost()->set_aborted(true);
    reporter.report(report);
    worker.end_runs();
    std::raise(SIGKILL);
  }
}

/// Loads the site's own plugins, and none of the job's.
void tell_of_refusal(const proto::WorkerSetup& setup, const Log& log) {
  const SiteConfig config = SiteConfig::load(setup.sites(0).config());
  JobInfo job = with_submitter({.id = setup.job()}, setup);
  try {
    job.name = load_job(setup.job_folder(), {setup.overrides().begin(), setup.overrides().end()}).name;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): a job that is refused for its signer is not fetched
  }
  try {
    Catalog catalog;
    const auto kept = builds_kept_for(setup);
    config.code.load_plugins(catalog, {}, kept ? &*kept : nullptr);
    announce_refusal(
        {.job = job, .site = setup.sites(0).name(), .components = {.handlers = config.own.handlers}, .log = log},
        catalog, setup.refusal());
  } catch (const Error& error) {
    log.error("the site's handlers cannot be told that it has refused the job: {}", error.what());
  }
}

void work(const proto::WorkerSetup& setup, Link& agent, Reporter& reporter, bool own_process) {
  const Kit kit = Kit::load(setup.kit());
  kit.keyring->revocations().keep_in(setup.workspace());
  const auto log_name = [&](const std::string& who) { return fmt::format("{} job {}", who, setup.job()); };
  const Log log(log_name(kit.identity.name), setup.log_file());
  if (own_process) report_crashes(log_name(kit.identity.name), setup.log_file());
  if (setup.has_refusal()) return tell_of_refusal(setup, log);
  Materials materials(setup);
  const JobSpec& job = materials.job();
  const SiteConfig& first = materials.config(setup.sites(0));
  try {
    materials.read_traits(first);
  } catch (const OutdatedPlugin& error) {
    if (error.carried) throw;
    proto::Report report;
    report.set_outdated_plugin(error.what());
    return reporter.report(report);
  }
  ServerChannel channel(
      Client(kit, first.stall_timeout), setup.job(), first.fetch_interval, log,
      [&](const proto::Report& report) { reporter.report(report); }, [&](bool may_wait) { reporter.settle(may_wait); });
  const AuditLog audit(setup.workspace());
  Spool spool(std::filesystem::path(setup.workspace()) / "jobs" / setup.job());
  Worker worker(channel, first.fetch_interval, log, setup.retunes());
  PluginReport plugins(job, setup.job(), setup.simulated() ? nullptr : &audit);
  std::vector<std::string> external;
  for (const auto& site : setup.sites()) {
    if (!job.sites.allows(site.name())) continue;
    SiteConfig& config = materials.config(site);
    config.hide_from_scripts(setup.kit(), setup.workspace(), materials.catalog(config));
    config.policy.only_scores = is_external(job, site.name(), config, materials.catalog(config));
    try {
      config.policy.check_job(job, site.name());
      check_own_options(config, job, site.name(), materials.catalog(config));
      plugins.add(site.name(), materials.catalog(config), config.code.imposed);
      if (!setup.has_run()) require_datasets(job, site.name(), config, materials.catalog(config), log);
    } catch (const PolicyRefusal&) {
      reporter.report(leave_for_error(site.name()));
      continue;
    }
    if (config.policy.only_scores) external.push_back(site.name());
    HostSetup run = config.host_for(job, setup.job(), site.name());
    run.job = with_submitter(std::move(run.job), setup);
    run.log = log.named(log_name(site.name()));
    run.hooks.sign = [&kit](std::string_view message) { return kit.sign(message); };
    worker.add_site({.run = std::move(run),
                     .state_folder = site.state_folder(),
                     .simulated = setup.simulated(),
                     .release = {.job = &job,
                                 .policy = config.policy,
                                 .workspace = setup.workspace(),
                                 .kit = &kit,
                                 .audit = setup.simulated() ? nullptr : &audit,
                                 .overrides = {setup.overrides().begin(), setup.overrides().end()},
                                 .earlier_jobs = {setup.earlier_jobs().begin(), setup.earlier_jobs().end()},
                                 .spool = &spool}},
                    materials.catalog(config));
  }

  channel.announce(plugins.uses(), std::move(external));

  const Duration grace = own_process ? first.abort_grace : Duration(std::chrono::years(1));
  const std::jthread watchdog([&](const std::stop_token& stop) { watch(worker, reporter, grace, stop); });
  // A plugin's topic handler may take its time, and must not hold up an abort.
  Mailbox questions;
  const std::jthread answerer([&](const std::stop_token& stop) {
    while (const auto question = questions.take(stop)) worker.on_message(*question);
  });
  const std::jthread listener([&](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { agent.stop_receiving(); });
    for (proto::SideMessage message; const auto bytes = agent.receive();) {
      if (!message.ParseFromString(*bytes)) continue;
      if (message.topic() == caught_up)
        reporter.take_answer();
      else if (message.topic() == topic::abort_task || message.topic() == topic::end_run)
        worker.on_message(message);
      else
        questions.put(message);
    }
    worker.stop("the site's agent has gone");
  });
  worker.run();
}

void serve(Link& agent, bool own_process) {
  proto::WorkerSetup setup;
  if (const auto bytes = agent.receive(); !bytes || !setup.ParseFromString(*bytes) || setup.sites_size() == 0)
    throw InputError("a worker is started by a site's agent, not by hand");
  Reporter reporter(agent);
  try {
    work(setup, agent, reporter, own_process);
  } catch (...) {
    proto::Report fault;
    fault.set_machine_fault(current_error());
    reporter.report(is_machine_fault() ? fault : leave_for_error(""));
  }
  reporter.flush();
}

}  // namespace

void run_worker_process() {
  // Programs that a component starts must neither read from the link nor write to a command's results.
  Link agent(Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)));
  dup2(Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);
  serve(agent, true);
}

void run_worker_thread(Descriptor socket) {
  Link agent(std::move(socket));
  serve(agent, false);
}

}  // namespace muster
