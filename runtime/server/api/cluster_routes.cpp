#include <muster/text.hpp>

#include "server/api/call.hpp"
#include "server/results/record_json.hpp"
#include "server/server_setup.hpp"
#include "wire/routes.hpp"

namespace muster::answers {
namespace {

std::string health_of(const ClusterMember& member, Duration lease) {
  using State = ClusterMember::State;
  if (member.state == State::stopped) return "stopped";
  if (member.silent_for > lease) return "lost";
  return member.state == State::serving ? "serving" : "draining";
}

Json servers_json(const Call& call) {
  const std::string& own = call.server.kit.identity.name;
  std::vector<ClusterMember> members(1);
  members[0].record = record_of(call.server.kit);
  if (call.server.cluster != nullptr) members = call.server.cluster->members();
  std::map<std::string, int> sites;
  for (const SiteStatus& site : call.roster.sites())
    if (site.online && site.via.empty()) ++sites[site.server];
  Json json = Json::array();
  for (const ClusterMember& member : members) {
    const proto::ServerRecord& record = member.record;
    const std::string health = health_of(member, call.server.config.lease);
    const char* part = health == "serving" || health == "draining" ? "follower" : "none";
    json.push_back({{"name", record.name()},
                    {"role", record.name() == own ? "leader" : part},
                    {"state", health},
                    {"sites", sites[record.name()]},
                    {"address", Endpoint{record.hosts(0), static_cast<std::uint16_t>(record.port())}.text()},
                    {"version", record.version()},
                    {"last_heard_s", member.silent_for.count() / 1000}});
  }
  return json;
}

}  // namespace

Outgoing servers(const Call& call) { return {dump(servers_json(call))}; }

Outgoing drain(const Call& call) {
  const std::string name = call.about().name();
  std::vector<std::string> names;
  bool relieved = false;
  for (const Json& server : servers_json(call))
    relieved = (names.emplace_back(server["name"]) != name && server["state"] == "serving") || relieved;
  if (std::ranges::count(names, name) == 0)
    throw Refusal(HttpStatus::not_found, fmt::format("there is no server \"{:.100}\"{}", name, suggest(name, names)));
  if (!relieved)
    throw Refusal(HttpStatus::conflict,
                  name + " is the last server that is serving; start another first, or stop it with SIGTERM");
  call.server.cluster->set_state(name, ClusterMember::State::draining);
  return servers(call);
}

Outgoing tensors(const Call& call) {
  const auto request = call.request.message.parse<proto::Fetch>();
  const auto run = call.scheduler.running(request.job());
  if (const auto found = run ? run->broker().tensors(request.have_digest()) : std::nullopt) return {"", *found};
  throw Refusal(HttpStatus::conflict, "the task was withdrawn");
}

}  // namespace muster::answers
