#include "broker/site_service.hpp"

#include "core/job/option_value.hpp"
#include "wire/keyring.hpp"

namespace muster {

Outgoing SiteService::heartbeat(Request& request) {
  const auto beat = request.message.parse<proto::Heartbeat>();
  if (!roster_.knows(request.peer)) roster_.introduce(request.peer, request.message.peer_certificate());
  if (beat.has_known()) learn(beat.known());
  Revocations& revocations = kit_.keyring->revocations();
  const auto has_revocations = [&] {
    return revocations.count() > 0 && (beat.first() || beat.revocations() != revocations.count());
  };
  proto::HeartbeatReply reply =
      roster_.heartbeat(request.peer, beat, request.through.empty() ? kit_.identity.name : request.through,
                        request.stop, has_revocations);
  if (has_revocations()) *reply.mutable_revocations() = revocations.all();
  if (reply.has_orders())
    for (proto::Participant& barred : admission_.barred()) *reply.mutable_orders()->add_barred() = std::move(barred);
  return {reply.SerializeAsString()};
}

Outgoing SiteService::revocations(Request& /*request*/) {
  return {kit_.keyring->revocations().all().SerializeAsString()};
}

Outgoing SiteService::other_protocol(Request& request) {
  const auto version = parse_option_value({.type = OptionType::integer, .range = {1, 1000}}, request.message.control());
  if (!roster_.knows(request.peer)) roster_.introduce(request.peer, request.message.peer_certificate());
  roster_.refuse_protocol(request.peer.name, std::get<std::int64_t>(version));
  return {};
}

Outgoing SiteService::fetch(Request& request) {
  const auto message = request.message.parse<proto::Fetch>();
  if (const auto running = broker(message.job()))
    return running->fetch(request.peer.name, message, request.message, request.stop);
  proto::FetchReply reply;
  reply.set_end_run("the job has ended");
  return {reply.SerializeAsString()};
}

Outgoing SiteService::more_tensors(Request& request) {
  const auto message = request.message.parse<proto::Fetch>();
  const auto running = broker(message.job());
  const auto tensors = running ? running->tensors(message.have_digest(), request.peer.name) : std::nullopt;
  if (!tensors) throw Refusal(HttpStatus::conflict, "the task was withdrawn");
  return {"", message.head_only() ? Blob() : ByteRanges::parse(message.lacking(), tensors->size()).pick(*tensors)};
}

Outgoing SiteService::assignments(Request& request) {
  const auto message = request.message.parse<proto::AssignmentsRequest>();
  if (const auto running = broker(message.fetch().job()))
    return running->assignments(request.peer.name, message, request.message, request.stop);
  proto::RelayedAssignments reply;
  reply.set_over(true);
  *reply.mutable_withdrawn() = message.holding();
  return {reply.SerializeAsString()};
}

Outgoing SiteService::result(Request& request) {
  auto message = request.message.parse<proto::Result>();
  const auto running = broker(message.peer().job());
  proto::Receipt receipt;
  receipt.set_verdict(proto::Receipt::REFUSED);
  const auto stranger = std::ranges::find_if(message.parts(), [&](const proto::Result& part) {
    return !speaks_for(request.peer.name, roster_.agent_of(part.site()));
  });
  if (!running)
    receipt.set_reason("its job is not running");
  else if (stranger != message.parts().end())
    receipt.set_reason(fmt::format("{} cannot speak for {:.100}", request.peer.name, stranger->site()));
  else
    receipt = running->receive(request.peer.name, std::move(message), request.message);
  return {receipt.SerializeAsString()};
}

Outgoing SiteService::report(Request& request) {
  take_report(request.peer.name, request.message.parse<proto::Report>());
  return {};
}

void SiteService::take_report(const std::string& agent, const proto::Report& report) {
  roster_.take_answers(agent, report);
  if (const auto running = broker(report.job())) running->report(agent, report);
  pass_on(agent, report);
}

bool SiteService::take_presence(const std::string& edge, const proto::Presence& presence) {
  if (!presence.certificate().empty()) {
    const Identity holder = kit_.keyring->vouch_for(presence.certificate())->identity;
    const bool below = holder.via == edge || (!holder.via.empty() && roster_.carrier_of(holder.via) == edge);
    if (holder.name != presence.name() || !below || (holder.role != Role::site && holder.role != Role::edge))
      return false;
    if (!admission_.objection(holder).empty()) return true;
    admission_.note(holder);
    roster_.introduce(holder, presence.certificate());
  }
  if (speaks_for(edge, presence.name())) roster_.hear_of(presence);
  return true;
}

Outgoing SiteService::news(Request& request) {
  const auto message = request.message.parse<proto::News>();
  const std::string& edge = request.peer.name;
  // A site's place is known only once its own edge's is.
  std::vector<proto::Presence> unplaced(message.below().begin(), message.below().end());
  while (std::erase_if(unplaced, [&](const proto::Presence& one) { return take_presence(edge, one); }) > 0) {
  }
  if (message.complete()) roster_.has_heard_all_below(edge);
  for (const auto& attendance : message.attendance()) {
    std::vector<std::string> joined(attendance.joined().begin(), attendance.joined().end());
    std::erase_if(joined, [&](const std::string& agent) { return roster_.carrier_of(agent) != edge; });
    PluginUses plugins;
    for (const proto::PluginUse& use : attendance.plugins()) plugins.by_agent[use.agent()].push_back(use);
    if (const auto running = broker(attendance.job()))
      running->attend(edge, joined, plugins, {attendance.external().begin(), attendance.external().end()});
  }
  for (const proto::Report& report : message.reports())
    if (speaks_for(edge, report.agent())) take_report(report.agent(), report);
  return {};
}

bool SiteService::speaks_for(const std::string& edge, const std::string& agent) const {
  const auto holder = roster_.identity_of(agent);
  return holder && roster_.carrier_of(agent) == edge && admission_.objection(*holder).empty();
}

std::string SiteService::principal(const Identity& sender, const std::string& named) const {
  // In a simulation, one agent hosts many sites.
  if (sender.role != Role::edge) return roster_.agent_of(named) == sender.name ? named : sender.name;
  if (!speaks_for(sender.name, roster_.agent_of(named)))
    throw Refusal(
        HttpStatus::forbidden,
        fmt::format("{} cannot speak for \"{:.100}\", which its heartbeat has not listed", sender.name, named));
  return named;
}

void SiteService::require_part_in(const Identity& sender, const std::string& job) const {
  const auto assigned = [&](const std::string& agent) { return roster_.assigned(agent, job); };
  if (!assigned(sender.name) && std::ranges::none_of(roster_.carried_by(sender.name), assigned))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {:.64}", sender.name, job));
}

}  // namespace muster
