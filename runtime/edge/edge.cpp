#include "edge/edge.hpp"

#include <ranges>

#include "broker/file_shelf.hpp"
#include "broker/site_service.hpp"
#include "client/heartbeat.hpp"
#include "core/base/memory.hpp"
#include "edge/edge_job.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

class Edge final : public SiteService, public Service {
 public:
  Edge(const EdgeParts& parts, Admission& admission)
      : SiteService(parts.setup.kit, parts.roster, admission), parts_(parts), admission_(admission) {}

  void follow(const proto::HeartbeatReply& reply) {
    if (reply.has_revocations()) parts_.roster.wake_heartbeats();
    // Orders that a fault of this machine has kept it from following are not sent again.
    if (reply.has_orders()) unfollowed_ = reply.orders();
    if (unfollowed_) follow(*unfollowed_);
    unfollowed_.reset();
    for (const proto::SideMessage& message : reply.messages()) {
      if (message.topic() != topic::abort_task)
        parts_.roster.pass_down(message);
      else if (const auto job = find(message.job()))
        job->abort(message);
    }
  }

  /// Gives back the memory of jobs that have ended, and the disk space of files that are no longer asked for.
  void tidy() {
    if (Clock::now() < tidy_at_) return;
    tidy_at_ = Clock::now() + std::chrono::hours(1);
    release_freed_memory();
    try {
      if (const std::unique_lock lock(fetching_, std::try_to_lock); lock)
        cache_of(parts_).drop_unused_for(std::chrono::days(30));
    } catch (const std::exception& error) {
      parts_.log.warning("cannot clear old files: {}", error.what());
    }
  }

  std::vector<std::shared_ptr<EdgeJob>> jobs() const {
    const std::scoped_lock lock(mutex_);
    const auto running = std::views::values(jobs_);
    return {running.begin(), running.end()};
  }

  std::size_t screen(const Identity& peer, const std::string& route) override {
    if (route == route::revocations) return control_limit(route);
    admission_.admit(peer);
    const Route& found = route_named(route);
    if (peer.role != Role::edge && (peer.role != Role::site || found.edges_only))
      throw Refusal(HttpStatus::forbidden,
                    fmt::format("{}, whose role is {}, may not use {}", peer.name, to_string(peer.role), route));
    return control_limit(route);
  }

  Outgoing answer(Request& request) override {
    Outgoing reply = (this->*route_named(request.route).answer)(request);
    if (request.route != route::revocations) admission_.admit(request.peer);
    return reply;
  }

 private:
  struct Route {
    std::string_view path;
    Outgoing (Edge::*answer)(Request&);
    bool edges_only = false;
  };

  static const Route& route_named(const std::string& path) {
    static constexpr std::array routes{Route{route::fetch, &Edge::fetch},
                                       Route{route::result, &Edge::result},
                                       Route{route::more_tensors, &Edge::more_tensors},
                                       Route{route::heartbeat, &Edge::heartbeat},
                                       Route{route::report, &Edge::report},
                                       Route{route::bundle, &Edge::bundle},
                                       Route{route::hello, &Edge::forward},
                                       Route{route::inspect, &Edge::forward},
                                       Route{route::shared_result, &Edge::forward},
                                       Route{route::assignments, &Edge::assignments, true},
                                       Route{route::news, &Edge::news, true},
                                       Route{route::other_protocol, &Edge::other_protocol},
                                       Route{route::revocations, &Edge::revocations}};
    const auto* found = std::ranges::find(routes, path, &Route::path);
    if (found == routes.end()) throw Refusal(HttpStatus::not_found, fmt::format("an edge has no route {:.200}", path));
    return *found;
  }

  void follow(const proto::Orders& orders) {
    admission_.adopt({orders.barred().begin(), orders.barred().end()});
    for (const proto::Participant& barred : orders.barred())
      if (const auto holder = parts_.roster.identity_of(barred.name());
          holder && !admission_.objection(*holder).empty())
        parts_.roster.expel(barred.name(), "is barred");
    parts_.roster.renew_orders();

    std::map<std::string, std::shared_ptr<EdgeJob>> wanted;
    for (const auto& agent : orders.agents()) {
      for (const std::string& id : agent.jobs()) {
        if (!is_job_id(id)) continue;
        std::shared_ptr<EdgeJob>& job = wanted[id];
        if (!job) job = find(id);
        if (!job) job = std::make_shared<EdgeJob>(parts_, id);
        job->broker().admit(agent.name());
      }
    }
    {
      const std::scoped_lock lock(mutex_);
      std::swap(jobs_, wanted);
    }
    for (const auto& [id, job] : wanted)
      if (!find(id)) job->close();
    // Only now, so that a site that hears of a job finds it here.
    parts_.roster.follow(orders);
    if (std::erase_if(wanted, [this](const auto& job) { return !find(job.first); }) > 0)
      tidy_at_ = Clock::now() + std::chrono::seconds(1);
  }

  std::shared_ptr<EdgeJob> find(const std::string& id) const {
    const std::scoped_lock lock(mutex_);
    return jobs_.contains(id) ? jobs_.at(id) : nullptr;
  }

  std::shared_ptr<TaskBroker> broker(const std::string& id) override {
    const auto job = find(id);
    return job ? std::shared_ptr<TaskBroker>(job, &job->broker()) : nullptr;
  }

  void pass_on(const std::string& agent, const proto::Report& report) override {
    proto::Report upward = report;
    upward.set_agent(agent);
    // This edge's own broker has made a lost worker's tasks fail, and those failures go up as results.
    upward.clear_worker_lost();
    if (const auto job = find(report.job())) job->translate(upward);
    parts_.uplink.send(std::move(upward));
  }

  void learn(const proto::RevocationList& list) override { parts_.setup.kit.keyring->revocations().add(list); }

  Outgoing bundle(Request& request) {
    const auto message = request.message.parse<proto::JobRequest>();
    require_part_in(request.peer, message.job());
    const auto job = find(message.job());
    if (!job) throw Refusal(HttpStatus::conflict, fmt::format("job {:.64} is not running", message.job()));
    const auto submission = job->submission(request.stop);
    if (!message.has_file()) return {submission->control};
    const auto file = submission->files.find(message.file().sha256());
    if (file == submission->files.end()) throw Refusal(HttpStatus::not_found, "the job has no such file");
    return rest_of(file_of(route::bundle, message, file->second, request.stop), message);
  }

  /// Asks the server, for the site that has asked here.
  Outgoing forward(Request& request) {
    auto message = request.message.parse<proto::JobRequest>();
    message.set_name(principal(request.peer, message.name()));
    // For a file, it asks for none of the bytes. That shows whether this site may have what the cache holds.
    proto::JobRequest probe = message;
    probe.set_offset(message.file().size());
    std::string control = ask_above(parts_, request.route, probe, request.stop, std::mem_fn(&FileSource::control));
    if (!message.has_file()) return {std::move(control)};
    return rest_of(file_of(request.route, message, message.file(), request.stop), message);
  }

  /// From the cache, or else through it. A transfer that goes on does not have the file checked again.
  Bytes file_of(std::string_view route, const proto::JobRequest& request, const proto::FileEntry& file,
                const std::stop_token& stop) {
    if (auto kept = request.offset() > 0 ? cache_of(parts_).find(file) : std::nullopt) return *kept;
    // A large file takes longer than a site waits, and the site's next requests must not pile up here.
    const std::unique_lock lock(fetching_, std::chrono::seconds(5));
    if (!lock) throw Refusal(HttpStatus::unavailable, parts_.setup.kit.identity.name + " is still fetching a file");
    return ask_above(parts_, route, request, stop,
                     [&](const FileSource& source) { return cache_of(parts_).fetch(source, file); });
  }

  std::timed_mutex fetching_;
  Instant tidy_at_;
  std::optional<proto::Orders> unfollowed_;
  const EdgeParts& parts_;
  Admission& admission_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<EdgeJob>> jobs_;
};

}  // namespace

void run_edge(const ServiceSetup& setup, Listener listener, const std::stop_token& stop) {
  const std::string& name = setup.kit.identity.name;
  const File lock = File::lock(private_folder(setup.workspace), "edge");
  sweep_litter(setup.workspace / "jobs");
  const Log log(name, setup.workspace / "edge.log", setup.quiet, Log::Keeping::rotated);
  const Auditor auditor(setup.workspace, log);
  setup.kit.keyring->revocations().keep_in(setup.workspace);
  Admission admission(name, setup.kit.keyring->revocations(), {}, [](const proto::Participant&) {}, auditor, log);
  Roster roster(name, setup.delegations, setup.config.site_timeout, log, [] {});
  Uplink uplink(Client(setup.kit, setup.config.connections.stall_timeout), roster, log);
  const EdgeParts parts{setup, roster, uplink, log};
  Edge edge(parts, admission);
  const std::jthread reporter([&](const std::stop_token& done) {
    uplink.run(done, [&edge](proto::News& news) {
      for (const auto& job : edge.jobs()) job->describe_attendance(news);
    });
  });

  std::optional<HttpsServer> https;
  Heartbeat heartbeat(setup.kit, auditor.workspace(), setup.config.connections.stall_timeout, std::chrono::seconds(2),
                      log);
  heartbeat.run(stop, [&](const proto::HeartbeatReply& reply) {
    try {
      edge.follow(reply);
    } catch (...) {
      if (!is_machine_fault()) throw;
      log.error("cannot follow the server's orders: {}", current_error());
    }
    edge.tidy();
    uplink.refresh(reply.wants_presence());
    // Until it has its orders, it would tell its sites that their jobs are over, and let in those that are barred.
    if (https || !reply.has_orders()) return;
    log.info("serving the project {} on port {}", setup.kit.project, listener.port());
    https.emplace(setup.kit, std::move(listener), setup.config.connections, edge, log);
  });
  https.reset();
  heartbeat.say_goodbye(stop);
}

}  // namespace muster
