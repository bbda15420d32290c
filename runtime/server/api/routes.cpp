// Who may do what. Every request goes through this table, and one that is not in it is refused.

#include "server/api/routes.hpp"

#include <array>
#include <ranges>

#include <muster/text.hpp>

#include "server/api/reports.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

enum class Audit { refusals, always };

struct Route {
  std::string_view path;
  Right right;
  answers::Answer* answer;
  Audit audit = Audit::refusals;
};

constexpr std::array routes{
    Route{route::fetch, Right::take_part, answers::fetch},
    Route{route::result, Right::take_part, answers::result},
    Route{route::more_tensors, Right::take_part, answers::more_tensors},
    Route{route::heartbeat, Right::take_part, answers::heartbeat},
    Route{route::assignments, Right::relay, answers::assignments},
    Route{route::news, Right::relay, answers::news},
    Route{route::report, Right::take_part, answers::report},
    Route{route::bundle, Right::take_part, answers::bundle, Audit::always},
    Route{route::inspect, Right::take_part, answers::inspect, Audit::always},
    Route{route::shared_result, Right::take_part, answers::shared_result},
    Route{route::hello, Right::take_part, answers::hello},
    Route{route::other_protocol, Right::take_part, answers::other_protocol},
    Route{route::revocations, Right::none_needed, answers::revocations},
    Route{route::forward, Right::serve, nullptr},
    Route{route::tensors, Right::serve, answers::tensors},
    Route{route::servers, Right::view, answers::servers},
    Route{route::drain, Right::manage_project, answers::drain, Audit::always},
    Route{route::sites, Right::view, answers::sites},
    Route{route::certificates, Right::view, answers::certificates},
    Route{route::jobs, Right::view, answers::jobs},
    Route{route::status, Right::view, answers::status},
    Route{route::watch, Right::view, answers::watch},
    Route{route::rounds, Right::view, answers::rounds},
    Route{route::logs, Right::view, answers::logs},
    Route{route::stats, Right::view, answers::stats},
    Route{route::submit, Right::submit, answers::submit, Audit::always},
    Route{route::abort, Right::control, answers::abort_job, Audit::always},
    Route{route::abort_task, Right::control, answers::abort_task, Audit::always},
    Route{route::pause, Right::control, answers::pause_job, Audit::always},
    Route{route::resume, Right::control, answers::resume_job, Audit::always},
    Route{route::retune, Right::control, answers::retune, Audit::always},
    Route{route::download, Right::control, answers::download, Audit::always},
    Route{route::source, Right::control, answers::source, Audit::always},
    Route{route::remove, Right::control, answers::remove_job, Audit::always},
    Route{route::disable, Right::manage_site, answers::disable, Audit::always},
    Route{route::enable, Right::manage_site, answers::enable, Audit::always},
    Route{route::revoke, Right::manage_project, answers::revoke, Audit::always},
};

bool allowed(const Identity& caller, Right right, const Identity& owner) {
  switch (right) {
    case Right::none_needed: return true;
    case Right::take_part: return caller.role == Role::site || caller.role == Role::edge;
    case Right::relay: return caller.role == Role::edge;
    case Right::serve: return caller.role == Role::server;
    case Right::view: return is_admin(caller.role);
    case Right::submit: return may_submit(caller.role);
    case Right::control: return may_control(caller, owner);
    case Right::manage_site: return caller.role != Role::lead && may_control(caller, owner);
    case Right::manage_project: return caller.role == Role::project_admin;
  }
  return false;
}

/// What a person knows an admin's route as.
std::string command_of(const std::string& path) {
  const std::map<std::string_view, const char*> others{
      {route::servers, "server list"}, {route::sites, "site list"}, {route::certificates, "cert list"},
      {route::revoke, "cert revoke"},  {route::jobs, "job list"},   {route::source, "job clone"},
      {route::rounds, "dashboard"}};
  constexpr std::string_view prefix = "/v1/admin/";
  if (!path.starts_with(prefix)) return path;
  std::string words = others.contains(path) ? others.at(path) : path.substr(prefix.size());
  std::ranges::replace(words, '/', ' ');
  return fmt::format("`muster {}`", words);
}

void require_right(const Identity& caller, const std::string& path, Right right, const Identity& owner) {
  if (allowed(caller, right, owner)) return;
  const std::string object =
      owner.name == caller.name ? "" : fmt::format(" on {}{}", right == Right::control ? "a job of " : "", owner.name);
  throw Refusal(HttpStatus::forbidden, fmt::format("{}, whose role is {}, may not use {}{}", caller.name,
                                                   to_string(caller.role), command_of(path), object));
}

Identity site_named(const Admission& admission, const std::string& name) {
  std::vector<std::string> names;
  for (const proto::Participant& one : admission.all()) {
    if (one.role() != "site" && one.role() != "edge") continue;
    if (one.name() == name) return {name, one.org()};
    names.push_back(one.name());
  }
  throw Refusal(HttpStatus::not_found,
                fmt::format("no site named \"{:.100}\" has ever connected{}", name, suggest(name, names)));
}

std::string action_of(std::string_view path) { return std::string(path.substr(path.find('/', 4) + 1)); }

}  // namespace

std::vector<std::string_view> route_paths() {
  const auto paths = std::views::transform(routes, &Route::path);
  return {paths.begin(), paths.end()};
}

void Call::require(Right right, const Identity& owner) const {
  require_right(request.peer, request.route, right, owner);
}

std::shared_ptr<JobRun> Call::run() const {
  const JobView view = job();
  if (!view.run)
    throw Refusal(HttpStatus::conflict, fmt::format("job {} is not running: its state is {}", view.record.id(),
                                                    state_name(view.record.state())));
  return view.run;
}

std::size_t Router::screen(const Identity& peer, const std::string& route) {
  const auto* found = std::ranges::find(routes, route, &Route::path);
  try {
    if (found == routes.end() || found->right != Right::none_needed) admission_.admit(peer);
    if (found == routes.end()) throw Refusal(HttpStatus::not_found, fmt::format("there is no route {:.200}", route));
    // Whose job or site it is about lies in the body. Whoever may not even act on its own is refused before that is
    // read.
    require_right(peer, route, found->right, peer);
    return control_limit(route);
  } catch (const Refusal&) {
    audit_refusal(peer, found == routes.end() ? "unknown" : found->path, {});
    throw;
  }
}

Outgoing Router::answer_forwarded(Request& request) {
  if (server_.cluster == nullptr) throw Refusal(HttpStatus::conflict, server_.kit.identity.name + " is in no cluster");
  auto envelope = request.message.parse<proto::Forwarded>();
  const Identity sender = server_.kit.keyring->vouch_for(envelope.certificate())->identity;
  if (envelope.route() == route::forward || envelope.control().size() > screen(sender, envelope.route()))
    throw InputError("the forwarded request is too large, or forwarded twice");
  request.message.unwrap(std::move(*envelope.mutable_control()), std::move(*envelope.mutable_certificate()));
  Request inner{sender, envelope.route(), request.message, request.stop, request.session, request.peer.name};
  return answer(inner);
}

Outgoing Router::answer(Request& request) {
  if (request.route == route::forward) return answer_forwarded(request);
  const Route& route = *std::ranges::find(routes, request.route, &Route::path);
  Metadata details;
  const Call call{server_, scheduler_, server_.roster, admission_, site_service_, request, details};
  try {
    if (route.audit == Audit::always && route.right != Right::submit) {
      const proto::JobRequest about = call.about();
      if (!about.job().empty()) details["job"] = about.job().substr(0, 100);
      if (!about.name().empty()) details["name"] = about.name().substr(0, 100);
    }
    if (route.right == Right::control) call.require(route.right, owner_of(call.job()));
    if (route.right == Right::manage_site) call.require(route.right, site_named(admission_, call.about().name()));
    const bool makes_room =
        std::ranges::count(std::array{route::remove, route::revoke, route::abort, route::pause, route::disable},
                           route.path) > 0;
    if (makes_room) server_.reserve.lend();
    const std::shared_ptr<void> loan(nullptr, [&](void*) {
      if (makes_room) server_.reserve.refill();
    });
    Outgoing reply = route.answer(call);
    // The JSON about very many sites is more than a control message can hold.
    if (is_admin(request.peer.role) && reply.control.size() > max_control_bytes / 2 && reply.blob.size() == 0)
      reply = {"", reply.control};
    // A request that was held must not bring a task to a site that has been barred meanwhile.
    if (!is_admin(request.peer.role) && route.right != Right::none_needed) admission_.admit(request.peer);
    // A transfer is one line, however many requests it takes.
    if (route.audit == Audit::always && (route.right == Right::submit ? !details.empty() : !call.about().has_file()))
      server_.auditor.record(call.caller(), action_of(route.path), "ok", details);
    return reply;
  } catch (const NetworkError&) {
    throw;
  } catch (const Error& error) {
    if (route.audit == Audit::always || dynamic_cast<const Refusal*>(&error) != nullptr)
      audit_refusal(request.peer, route.path, std::move(details));
    throw;
  }
}

void Router::audit_refusal(const Identity& peer, std::string_view path, Metadata details) {
  server_.counters.count_refusal(action_of(path), "refused");
  if (const std::scoped_lock lock(mutex_); !is_admin(peer.role) || !admission_.objection(peer).empty()) {
    Instant& until = quiet_until_[{peer.name, path}];
    if (Clock::now() < until) return;
    until = Clock::now() + std::chrono::minutes(1);
  }
  details["reason"] = current_error().substr(0, 1000);
  server_.auditor.record(peer.name, action_of(path), "refused", details);
}

}  // namespace muster
