#include "client/heartbeat.hpp"

#include <muster/text.hpp>

#include "client/machine.hpp"
#include "core/base/deadline.hpp"
#include "core/base/digest.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster {

namespace {

/// A dead link must be noticed, and dialled again, before the server's default `site_timeout` of 30 s has passed.
/// A `stall_timeout` above the default allows more.
Duration longest_silence(Duration stall_timeout) {
  return std::clamp<Duration>(std::chrono::seconds(15), stall_timeout / 4, stall_timeout);
}

}  // namespace

Heartbeat::Heartbeat(const Kit& kit, const Anchor& workspace, Duration stall_timeout, Duration longest_wait, Log log,
                     std::size_t max_jobs)
    : workspace_(workspace),
      log_(std::move(log)),
      client_(kit, longest_silence(stall_timeout)),
      backoff_(log_, longest_wait) {
  beat_.set_max_jobs(max_jobs);
  beat_.set_instance(random_id());
  beat_.set_hold_ms(client_.hold().count());
  beat_.set_version(MUSTER_VERSION);
  beat_.set_first(true);
}

void Heartbeat::beat_again() {
  const std::scoped_lock lock(mutex_);
  current_.request_stop();
}

std::stop_source Heartbeat::begin_beat() {
  const std::scoped_lock lock(mutex_);
  return current_ = {};
}

void Heartbeat::run(const std::stop_token& stop, const std::function<void(const proto::HeartbeatReply&)>& follow) {
  while (!stop.stop_requested()) {
    std::stop_source early = begin_beat();
    const std::stop_callback pass_on(stop, [&early] { early.request_stop(); });
    client_.kit().keyring->warn_of_expiry(log_);
    const std::string before = beat_.machine().trouble();
    *beat_.mutable_machine() = measure_machine();
    if (describe_) describe_(*beat_.mutable_machine());
    const std::string trouble = workspace_.trouble();
    if (trouble != before && !trouble.empty()) log_.error("this machine is in trouble: {}", trouble);
    beat_.mutable_machine()->set_trouble(trouble);
    beat_.clear_known();
    if (Revocations& known = client_.kit().keyring->revocations();
        known.count() > 0 && (beat_.first() || known.count() != revocations_told_))
      *beat_.mutable_known() = known.all();
    proto::HeartbeatReply reply;
    try {
      client_.call(
          route::heartbeat, {beat_.SerializeAsString()},
          [&](Incoming& message) { reply = message.parse<proto::HeartbeatReply>(); }, early.get_token());
    } catch (const Error& error) {
      if (early.stop_requested()) continue;
      beat_.set_first(true);
      if (const auto* refusal = dynamic_cast<const Refusal*>(&error);
          refusal != nullptr && (refusal->status == HttpStatus::conflict || refusal->status == HttpStatus::forbidden))
        follow({});
      backoff_.failed(error.what(), stop);
      continue;
    }
    backoff_.succeeded();
    if (beat_.has_known()) revocations_told_ = beat_.known().entries_size();
    if (beat_.first()) log_.info("connected to {}", client_.server_name());
    beat_.set_first(false);
    if (reply.has_revocations()) keep(reply.revocations());
    *beat_.mutable_jobs() = reply.jobs();
    *beat_.mutable_offers() = reply.offers();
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
    log_.info("{} has the project's {}", known.save().string(), plural(known.count(), "revocation"));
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
