#include "client/heartbeat.hpp"

#include "client/machine.hpp"
#include "core/base/deadline.hpp"
#include "core/base/digest.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {

Heartbeat::Heartbeat(const Kit& kit, Duration stall_timeout, Duration longest_wait, Log log, std::size_t max_jobs)
    : log_(std::move(log)), client_(kit, stall_timeout), backoff_(log_, longest_wait) {
  beat_.set_max_jobs(max_jobs);
  beat_.set_instance(random_id());
  beat_.set_hold_ms(client_.hold().count());
  beat_.set_version(MUSTER_VERSION);
  beat_.set_first(true);
}

void Heartbeat::run(const std::stop_token& stop, const std::function<void(const proto::HeartbeatReply&)>& follow) {
  while (!stop.stop_requested()) {
    client_.kit().keyring->warn_of_expiry(log_);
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
    if (reply.has_revocations()) keep(reply.revocations());
    *beat_.mutable_jobs() = reply.jobs();
    if (reply.has_orders()) beat_.set_orders(reply.orders().version());
    const auto earlier = std::exchange(delivered_, {});
    beat_.clear_received();
    for (proto::SideMessage& message : std::exchange(*reply.mutable_messages(), {})) {
      beat_.add_received(message.id());
      if (!earlier.contains(*delivered_.emplace(message.id(), message.to()).first))
        *reply.add_messages() = std::move(message);
    }
    follow(reply);
  }
}

void Heartbeat::keep(const proto::RevocationList& sent) {
  beat_.set_revocations(sent.entries_size());
  Revocations& known = client_.kit().keyring->revocations();
  try {
    const std::size_t before = known.count();
    for (const std::string& fault : known.add(sent).faults) log_.warning("{}", fault);
    unsaved_ = unsaved_ || known.count() > before;
    if (!unsaved_) return;
    log_.info("{} has the project's {} revocation(s)", known.save().string(), known.count());
    unsaved_ = false;
  } catch (const std::exception& error) {
    log_.error("cannot keep the list of revocations: {}", error.what());
  }
}

void Heartbeat::say_goodbye(const std::stop_token& stop) {
  if (client_.server_name().empty()) return;
  beat_.set_last(true);
  const Deadline patience(stop, std::chrono::seconds(1));
  try {
    client_.call(route::heartbeat, {beat_.SerializeAsString()}, patience.token());
  } catch (const Error& error) {
    log_.write(LogLevel::debug, error.what());
  }
}

}  // namespace muster
