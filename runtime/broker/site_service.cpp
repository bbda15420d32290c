#include "broker/site_service.hpp"

#include "wire/keyring.hpp"

namespace muster {

Outgoing Desk::heartbeat(Request& request) {
  const auto beat = request.message.parse<proto::Heartbeat>();
  if (!roster_.knows(request.peer)) roster_.introduce(request.peer, request.message.peer_certificate());
  proto::HeartbeatReply reply = roster_.heartbeat(
      request.peer, beat, request.through.empty() ? kit_.identity.name : request.through, request.stop);
  if (reply.has_orders())
    for (proto::Participant& barred : gate_.barred()) *reply.mutable_orders()->add_barred() = std::move(barred);
  return {reply.SerializeAsString()};
}

Outgoing Desk::fetch(Request& request) {
  const auto message = request.message.parse<proto::Fetch>();
  if (const auto running = exchange(message.job()))
    return running->fetch(request.peer.name, message, request.message, request.stop);
  proto::FetchReply reply;
  reply.set_end_run("the job has ended");
  return {reply.SerializeAsString()};
}

Outgoing Desk::seats(Request& request) {
  const auto message = request.message.parse<proto::SeatsRequest>();
  if (const auto running = exchange(message.fetch().job()))
    return running->seats(request.peer.name, message, request.message, request.stop);
  proto::Seats reply;
  reply.set_over(true);
  *reply.mutable_withdrawn() = message.holding();
  return {reply.SerializeAsString()};
}

Outgoing Desk::result(Request& request) {
  auto message = request.message.parse<proto::Result>();
  const auto running = exchange(message.peer().job());
  proto::Receipt receipt;
  receipt.set_verdict(proto::Receipt::REFUSED);
  const auto stranger = std::ranges::find_if(message.parts(), [&](const proto::Result& part) {
    return !speaks_for(request.peer.name, roster_.speaker_of(part.site()));
  });
  if (!running)
    receipt.set_reason("its job is not running");
  else if (stranger != message.parts().end())
    receipt.set_reason(fmt::format("{} cannot speak for {:.100}", request.peer.name, stranger->site()));
  else
    receipt = running->receive(request.peer.name, std::move(message), request.message);
  return {receipt.SerializeAsString()};
}

Outgoing Desk::report(Request& request) {
  take_report(request.peer.name, request.message.parse<proto::Report>());
  return {};
}

void Desk::take_report(const std::string& speaker, const proto::Report& report) {
  roster_.take_answers(speaker, report);
  if (const auto running = exchange(report.job())) running->report(speaker, report);
  pass_on(speaker, report);
}

bool Desk::take_presence(const std::string& edge, const proto::Presence& presence) {
  if (!presence.certificate().empty()) {
    const Identity holder = kit_.keyring->vouch_for(presence.certificate())->identity;
    const bool below = holder.via == edge || (!holder.via.empty() && roster_.carrier_of(holder.via) == edge);
    if (holder.name != presence.name() || !below || (holder.role != Role::site && holder.role != Role::edge))
      return false;
    if (!gate_.objection(holder).empty()) return true;
    gate_.note(holder);
    roster_.introduce(holder, presence.certificate());
  }
  if (speaks_for(edge, presence.name())) roster_.hear_of(presence);
  return true;
}

Outgoing Desk::news(Request& request) {
  const auto message = request.message.parse<proto::News>();
  const std::string& edge = request.peer.name;
  // A site's place is known only once its own edge's is.
  std::vector<proto::Presence> unplaced(message.below().begin(), message.below().end());
  while (std::erase_if(unplaced, [&](const proto::Presence& one) { return take_presence(edge, one); }) > 0) {
  }
  if (message.complete()) roster_.has_heard_all_below(edge);
  for (const auto& attendance : message.attendance()) {
    std::vector<std::string> joined(attendance.joined().begin(), attendance.joined().end());
    std::erase_if(joined, [&](const std::string& speaker) { return roster_.carrier_of(speaker) != edge; });
    if (const auto running = exchange(attendance.job())) running->attend(edge, joined);
  }
  for (const proto::Report& report : message.reports())
    if (speaks_for(edge, report.speaker())) take_report(report.speaker(), report);
  return {};
}

bool Desk::speaks_for(const std::string& edge, const std::string& speaker) const {
  const auto holder = roster_.identity_of(speaker);
  return holder && roster_.carrier_of(speaker) == edge && gate_.objection(*holder).empty();
}

std::string Desk::principal(const Identity& sender, const std::string& named) const {
  if (sender.role != Role::edge) return sender.name;
  if (!speaks_for(sender.name, named))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} cannot speak for \"{:.100}\"", sender.name, named));
  return named;
}

void Desk::require_part_in(const Identity& sender, const std::string& job) const {
  const auto assigned = [&](const std::string& speaker) { return roster_.assigned(speaker, job); };
  if (!assigned(sender.name) && std::ranges::none_of(roster_.carried_by(sender.name), assigned))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {:.64}", sender.name, job));
}

}  // namespace muster
