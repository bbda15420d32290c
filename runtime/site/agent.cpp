#include "site/agent.hpp"

#include <list>

#include "core/deadline.hpp"
#include "core/digest.hpp"
#include "site/collector.hpp"
#include "site/machine.hpp"
#include "site/supervisor.hpp"
#include "wire/bundle.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr int workspace_format = 1;

void check_workspace(const std::filesystem::path& workspace) {
  const std::filesystem::path file = workspace / "format";
  const std::string ours = fmt::format("{}\n", workspace_format);
  if (!std::filesystem::exists(file)) write_file(file, ours);
  if (const std::string found = read_text(file); found != ours)
    throw Error(fmt::format("the workspace {} has format {}, and this Muster reads format {}; upgrade Muster",
                            workspace.string(), found.substr(0, found.find('\n')), workspace_format));
}

class Agent {
 public:
  Agent(const AgentSetup& setup, const SiteConfig& config)
      : setup_(setup),
        log_(setup.kit.identity.name, setup.workspace / "site.log", setup.simulated),
        audit_(setup.workspace),
        client_(setup.kit, config.stall_timeout),
        backoff_(log_, config.fetch_interval),
        slots_(config.max_jobs) {
    beat_.set_max_jobs(config.max_jobs);
    beat_.set_instance(random_id());
    beat_.set_hold_ms(client_.hold().count());
    beat_.set_version(MUSTER_VERSION);
    beat_.set_first(true);
    if (!setup.simulated) collector_.emplace(setup, config.stall_timeout, log_);
  }

  void run(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      setup_.kit.keyring->warn_of_expiry(log_);
      *beat_.mutable_machine() = measure_machine();
      proto::HeartbeatReply reply;
      try {
        client_.call(
            route::heartbeat, {beat_.SerializeAsString()},
            [&](Incoming& message) { reply = message.parse<proto::HeartbeatReply>(); }, stop);
      } catch (const Error& error) {
        if (const auto* refusal = dynamic_cast<const Refusal*>(&error);
            refusal != nullptr && (refusal->status == HttpStatus::conflict || refusal->status == HttpStatus::forbidden))
          follow({});
        beat_.set_first(true);
        backoff_.failed(error.what(), stop);
        continue;
      }
      backoff_.succeeded();
      if (beat_.first()) log_.info("connected to {}", client_.server_name());
      beat_.set_first(false);
      follow(reply);
    }
    for (Supervisor& job : jobs_) job.stop();
    jobs_.clear();
    say_goodbye(stop);
  }

 private:
  void follow(const proto::HeartbeatReply& reply) {
    jobs_.remove_if([](const Supervisor& job) { return job.finished(); });
    for (Supervisor& job : jobs_)
      if (std::ranges::find(reply.jobs(), job.id()) == reply.jobs().end()) job.stop();
    for (const std::string& id : reply.jobs())
      if (is_job_id(id) && active(id) == nullptr) jobs_.emplace_back(setup_, id, slots_, audit_, log_);
    *beat_.mutable_jobs() = reply.jobs();
    if (collector_) collector_->running({reply.jobs().begin(), reply.jobs().end()});

    const auto earlier = std::exchange(*beat_.mutable_received(), {});
    for (const proto::SideMessage& message : reply.messages()) {
      beat_.add_received(message.id());
      if (Supervisor* job = active(message.job());
          job != nullptr && std::ranges::find(earlier, message.id()) == earlier.end())
        job->tell(message);
    }
  }

  Supervisor* active(const std::string& id) {
    const auto found =
        std::ranges::find_if(jobs_, [&](const Supervisor& job) { return job.id() == id && !job.stopping(); });
    return found == jobs_.end() ? nullptr : &*found;
  }

  /// Spares the server its time-out. A server that does not answer promptly is not waited for.
  void say_goodbye(const std::stop_token& stop) {
    if (client_.server_name().empty()) return;
    beat_.set_last(true);
    const Deadline patience(stop, std::chrono::seconds(1));
    try {
      client_.call(route::heartbeat, {beat_.SerializeAsString()}, patience.token());
    } catch (const Error& error) {
      log_.write(LogLevel::debug, error.what());
    }
  }

  const AgentSetup& setup_;
  Log log_;
  const AuditLog audit_;
  Client client_;
  Backoff backoff_;
  proto::Heartbeat beat_;
  JobSlots slots_;
  std::list<Supervisor> jobs_;
  std::optional<Collector> collector_;
};

}  // namespace

void run_agent(const AgentSetup& setup, const std::stop_token& stop) {
  const SiteConfig config = SiteConfig::load(setup.sites.at(0).config);
  config.check();
  const File lock = File::lock(setup.workspace, "site");
  check_workspace(setup.workspace);
  Agent(setup, config).run(stop);
}

}  // namespace muster
