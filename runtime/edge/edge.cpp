#include "edge/edge.hpp"

#include <ranges>

#include "broker/site_service.hpp"
#include "client/heartbeat.hpp"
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
    if (reply.has_orders()) follow(reply.orders());
    for (const proto::SideMessage& message : reply.messages()) {
      if (message.topic() != topic::abort_task)
        parts_.roster.pass_down(message);
      else if (const auto job = find(message.job()))
        job->abort(message);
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

  Outgoing bundle(Request& request) {
    const std::string id = request.message.parse<proto::JobRequest>().job();
    require_part_in(request.peer, id);
    const auto job = find(id);
    if (!job) throw Refusal(HttpStatus::conflict, fmt::format("job {:.64} is not running", id));
    return job->submission(request.stop);
  }

  /// Asks the server, for the site that has asked here.
  Outgoing forward(Request& request) {
    auto message = request.message.parse<proto::JobRequest>();
    message.set_name(principal(request.peer, message.name()));
    return ask_above(parts_, request.route, message, request.stop);
  }

  const EdgeParts& parts_;
  Admission& admission_;
  mutable std::mutex mutex_;
  std::map<std::string, std::shared_ptr<EdgeJob>> jobs_;
};

}  // namespace

void run_edge(const ServiceSetup& setup, Listener listener, const std::stop_token& stop) {
  const std::string& name = setup.kit.identity.name;
  const File lock = File::lock(private_folder(setup.workspace), "edge");
  const Log log(name, setup.workspace / "edge.log", setup.quiet);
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
  Heartbeat heartbeat(setup.kit, setup.config.connections.stall_timeout, std::chrono::seconds(2), log);
  heartbeat.run(stop, [&](const proto::HeartbeatReply& reply) {
    edge.follow(reply);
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
