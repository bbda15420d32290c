#include "site/worker/worker_process.hpp"

#include <csignal>
#include <thread>

#include <fcntl.h>
#include <unistd.h>

#include "client/server_channel.hpp"
#include "core/base/machine_fault.hpp"
#include "core/job/job_traits.hpp"
#include "core/job/retune.hpp"
#include "site/link.hpp"
#include "site/mailbox.hpp"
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

/// The outdated plugin is one of the site's own, rather than one that the job carries.
class OutdatedSitePlugin : public OutdatedPlugin {
 public:
  using OutdatedPlugin::OutdatedPlugin;
};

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

  const SiteConfig& config(const proto::WorkerSetup::Site& site) {
    if (!configs_.contains(site.config())) {
      SiteConfig& loaded = configs_.emplace(site.config(), SiteConfig::load(site.config())).first->second;
      if (setup_.min_count() > 0) loaded.policy.min_count = setup_.min_count();
    }
    return configs_.at(site.config());
  }

  /// The agent has checked the job's code against the policy.
  Catalog& catalog(const SiteConfig& config) {
    const auto [entry, added] = catalogs_.try_emplace(config.code.plugins);
    if (added) {
      try {
        config.code.load_plugins(entry->second);
      } catch (const OutdatedPlugin& error) {
        throw OutdatedSitePlugin(error.what());
      }
      for (const std::string& plugin : setup_.plugins()) entry->second.load(plugin);
      load_job_plugins(entry->second, setup_.job_folder());
    }
    return entry->second;
  }

 private:
  const proto::WorkerSetup& setup_;
  JobSpec job_;
  std::map<std::string, SiteConfig> configs_;
  std::map<std::vector<std::filesystem::path>, Catalog> catalogs_;
};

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

void work(const proto::WorkerSetup& setup, Link& agent, Reporter& reporter) {
  const Kit kit = Kit::load(setup.kit());
  kit.keyring->revocations().keep_in(setup.workspace());
  const Log log(fmt::format("{} job {}", kit.identity.name, setup.job()), setup.log_file());
  Materials materials(setup);
  const JobSpec& job = materials.job();
  const SiteConfig& first = materials.config(setup.sites(0));
  try {
    materials.read_traits(first);
  } catch (const OutdatedSitePlugin& error) {
    proto::Report report;
    report.set_outdated_plugin(error.what());
    return reporter.report(report);
  }
  ServerChannel channel(
      Client(kit, first.stall_timeout), setup.job(), first.fetch_interval, log,
      [&](const proto::Report& report) { reporter.report(report); }, [&] { reporter.settle(); });
  const AuditLog audit(setup.workspace());
  Worker worker(channel, first.fetch_interval, log, setup.retunes());
  for (const auto& site : setup.sites()) {
    if (!job.sites.allows(site.name())) continue;
    const SiteConfig& config = materials.config(site);
    try {
      config.policy.check_job(job, site.name());
      if (!setup.has_run()) require_datasets(job, site.name(), config, materials.catalog(config), log);
    } catch (const PolicyRefusal&) {
      reporter.report(leave_for_error(site.name()));
      continue;
    }
    HostSetup run = config.host_for(job, setup.job(), site.name());
    run.log = log;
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
                                 .earlier_jobs = {setup.earlier_jobs().begin(), setup.earlier_jobs().end()}}},
                    materials.catalog(config));
  }

  const std::jthread watchdog([&](const std::stop_token& stop) { watch(worker, reporter, first.abort_grace, stop); });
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

}  // namespace

void run_worker_process() {
  // Programs that a component starts must neither read from the link nor write to a command's results.
  Link agent(Descriptor(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)));
  dup2(Descriptor(open("/dev/null", O_RDONLY | O_CLOEXEC)).get(), STDIN_FILENO);
  dup2(STDERR_FILENO, STDOUT_FILENO);

  proto::WorkerSetup setup;
  if (const auto bytes = agent.receive(); !bytes || !setup.ParseFromString(*bytes) || setup.sites_size() == 0)
    throw InputError("a worker is started by a site's agent, not by hand");
  Reporter reporter(agent);
  try {
    work(setup, agent, reporter);
  } catch (...) {
    proto::Report fault;
    fault.set_machine_fault(current_error());
    reporter.report(is_machine_fault() ? fault : leave_for_error(""));
  }
  reporter.flush();
}

}  // namespace muster
