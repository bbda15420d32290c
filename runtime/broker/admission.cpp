#include "broker/admission.hpp"

#include <ranges>

#include "core/base/clock.hpp"
#include "wire/http.hpp"

namespace muster {

std::string standing_of(const proto::Participant& participant) {
  if (participant.revoked()) return "revoked";
  if (participant.revoked_through() > 0 && participant.issued() <= participant.revoked_through()) return "revoked";
  if (participant.disabled()) return "disabled";
  return participant.expires() < unix_time() ? "expired" : "valid";
}

Admission::Admission(std::string edge, Revocations& revocations, const std::vector<proto::Participant>& known,
                     Save save, const Auditor& auditor, Log log)
    : edge_(std::move(edge)),
      revocations_(revocations),
      save_(std::move(save)),
      auditor_(auditor),
      log_(std::move(log)) {
  for (const proto::Participant& one : known) known_.emplace(one.name(), one);
}

std::string Admission::objection(const Identity& holder) const {
  if (const std::string revoked = revocations_.objection(holder); !revoked.empty())
    return revoked +
           "; if you are still in the project, get another with `muster cert request --new-key`, `sign` and `install`. "
           "A request from before the "
           "revocation does not count";
  const std::scoped_lock lock(mutex_);
  if (const auto found = known_.find(holder.name); found != known_.end()) {
    if (holder.issued <= found->second.revoked_through())
      return fmt::format("the certificate of {} was revoked on {}", holder.name,
                         format_time(found->second.revoked_through()));
    if (found->second.disabled())
      return fmt::format("{} is disabled; an admin can undo that with `muster site enable`", holder.name);
  }
  return holder.expiry();
}

void Admission::admit(const Identity& peer) {
  if (const std::string why = objection(peer); !why.empty()) throw Refusal(HttpStatus::forbidden, why);
  if (peer.via != edge_)
    throw Refusal(HttpStatus::forbidden,
                  fmt::format("{} is provisioned to dial {}", peer.name, peer.via.empty() ? "the server" : peer.via));
  note(peer);
}

void Admission::note(const Identity& holder) {
  if (const std::scoped_lock lock(mutex_); known_.contains(holder.name)) {
    const proto::Participant& known = known_[holder.name];
    if (std::tuple(std::ssize(known.outlives()), known.issued(), known.expires()) >=
        std::tuple(static_cast<int>(holder.outlives.size()), holder.issued, holder.expires))
      return;
  }
  const auto change = [&](proto::Participant& record) {
    record.set_org(holder.org);
    record.set_role(to_string(holder.role));
    record.set_via(holder.via);
    record.set_issued(holder.issued);
    record.set_expires(holder.expires);
    record.mutable_outlives()->Assign(holder.outlives.begin(), holder.outlives.end());
  };
  try {
    amend(holder.name, change);
  } catch (const Error& error) {
    return log_.error("cannot record the certificate of {}: {}", holder.name, error.what());
  }
  auditor_.record(
      holder.name, "certificate/first-use", "ok",
      {{"role", std::string(to_string(holder.role))}, {"org", holder.org}, {"expires", format_time(holder.expires)}});
  if (const std::string warning = holder.expiry(warn_ahead); !warning.empty()) log_.warning("{}", warning);
}

void Admission::amend(const std::string& name, const std::function<void(proto::Participant&)>& change) {
  const std::scoped_lock one_at_a_time(amending_);
  proto::Participant record = find(name);
  change(record);
  save_(record);
  const std::scoped_lock lock(mutex_);
  known_[name] = std::move(record);
}

void Admission::remember(const std::string& name) {
  amend(name, [](proto::Participant&) {});
}

proto::Participant Admission::judged(proto::Participant record) const {
  const Identity holder{.name = record.name(), .outlives = {record.outlives().begin(), record.outlives().end()}};
  record.set_revoked(!revocations_.objection(holder).empty());
  return record;
}

void Admission::set_disabled(const std::string& name, bool disabled) {
  amend(name, [disabled](proto::Participant& record) { record.set_disabled(disabled); });
}

void Admission::adopt(const std::vector<proto::Participant>& barred) {
  const std::scoped_lock lock(amending_, mutex_);
  for (auto& [name, record] : known_) record.set_disabled(false);
  for (const proto::Participant& record : barred) known_[record.name()] = record;
}

proto::Participant Admission::find(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  proto::Participant record = known_.contains(name) ? known_.at(name) : proto::Participant();
  record.set_name(name);
  return judged(std::move(record));
}

std::vector<proto::Participant> Admission::all() const {
  const std::scoped_lock lock(mutex_);
  std::vector<proto::Participant> records;
  records.reserve(known_.size());
  for (const auto& [name, record] : known_) records.push_back(judged(record));
  return records;
}

std::vector<proto::Participant> Admission::barred() const {
  std::vector<proto::Participant> records = all();
  std::erase_if(records, [](const proto::Participant& one) {
    return !one.disabled() && !one.revoked() && one.revoked_through() == 0;
  });
  return records;
}

}  // namespace muster
