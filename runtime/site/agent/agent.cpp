#include "site/agent/agent.hpp"

#include <list>

#include "client/heartbeat.hpp"
#include "site/agent/installed_plugins.hpp"
#include "site/agent/kept_jobs.hpp"
#include "site/agent/result_downloader.hpp"
#include "site/agent/supervisor.hpp"
#include "site/agent/workspace.hpp"
#include "site/approval/inbox.hpp"
#include "wire/bundle.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

class Agent {
 public:
  Agent(const AgentSetup& setup, const SiteConfig& config)
      : setup_(setup),
        log_(setup.kit.identity.name, setup.workspace / "site.log", setup.simulated, Log::Keeping::rotated),
        audit_(setup.workspace),
        heartbeat_(setup.kit, audit_.workspace(), config.stall_timeout, config.fetch_interval, log_, config.max_jobs),
        slots_(config.max_jobs) {
    if (setup.simulated) return;
    downloader_.emplace(setup, audit_, config.stall_timeout, log_);
    inbox_.emplace(setup, config, audit_, log_, [this] { heartbeat_.beat_again(); });
    heartbeat_.describe_with(
        [this, installed = InstalledPlugins(setup.sites.front())](proto::Machine& machine) mutable {
          for (const proto::PluginBuild& build : installed.now()) *machine.add_plugins() = build;
          inbox_->describe(machine);
        });
  }

  void run(const std::stop_token& stop) {
    heartbeat_.run(stop, [this](const proto::HeartbeatReply& reply) { follow(reply); });
    for (Supervisor& job : jobs_) job.hurry();
    jobs_.clear();
    heartbeat_.say_goodbye(stop);
  }

 private:
  void follow(const proto::HeartbeatReply& reply) {
    if (heartbeat_.healthy()) note_contact(setup_.workspace);
    jobs_.remove_if([](const Supervisor& job) { return job.finished(); });
    for (Supervisor& job : jobs_)
      if (std::ranges::find(reply.jobs(), job.id()) == reply.jobs().end()) job.stop();
    for (const std::string& id : reply.jobs())
      if (is_job_id(id) && active(id) == nullptr) jobs_.emplace_back(setup_, id, slots_, audit_, log_);
    if (inbox_ && heartbeat_.healthy()) inbox_->take({reply.offers().begin(), reply.offers().end()});
    if (downloader_) downloader_->running({reply.jobs().begin(), reply.jobs().end()});

    for (const proto::SideMessage& message : reply.messages())
      if (Supervisor* job = active(message.job())) job->tell(message);
  }

  Supervisor* active(const std::string& id) {
    const auto found =
        std::ranges::find_if(jobs_, [&](const Supervisor& job) { return job.id() == id && !job.stopping(); });
    return found == jobs_.end() ? nullptr : &*found;
  }

  const AgentSetup& setup_;
  Log log_;
  const AuditLog audit_;
  Heartbeat heartbeat_;
  JobSlots slots_;
  std::list<Supervisor> jobs_;
  std::optional<ResultDownloader> downloader_;
  std::optional<Inbox> inbox_;
};

}  // namespace

void run_agent(const AgentSetup& setup, const std::stop_token& stop) {
  const SiteConfig config = SiteConfig::load(setup.sites.at(0).config_now());
  config.check();
  const File lock = File::lock(private_folder(setup.workspace), "site");
  KeptJobs(setup.workspace).sweep();
  open_workspace(setup.workspace, config.policy);
  setup.kit.keyring->revocations().keep_in(setup.workspace);
  Agent(setup, config).run(stop);
}

}  // namespace muster
