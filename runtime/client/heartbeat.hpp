#pragma once

#include <mutex>
#include <set>

#include "client/client.hpp"
#include "core/base/machine_fault.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// The heartbeat of an agent or an edge.
class Heartbeat {
 public:
  /// `workspace` must outlive it.
  Heartbeat(const Kit& kit, const Anchor& workspace, Duration stall_timeout, Duration longest_wait, Log log,
            std::size_t max_jobs = 0);

  /// Each beat has `describe` add to what it says of this machine.
  void describe_with(std::function<void(proto::Machine&)> describe) { describe_ = std::move(describe); }
  /// Cuts short the beat that the server is holding, so that the next one brings news at once. Safe from any thread.
  void beat_again();
  /// Beats until `stop` is requested. `follow` gets each reply, with only the messages that are new, and an empty one
  /// whenever the server turns the sender away.
  void run(const std::stop_token& stop, const std::function<void(const proto::HeartbeatReply&)>& follow);
  /// Whether the server has answered the latest beat, and this machine has no trouble.
  bool healthy() const { return !beat_.first() && beat_.machine().trouble().empty(); }
  /// Spares the server its time-out. A server that does not answer promptly is not waited for.
  void say_goodbye(const std::stop_token& stop);

 private:
  /// What ends the next beat early.
  std::stop_source begin_beat();
  void keep(const proto::RevocationList& sent);

  /// There are revocations that it has not been able to write down.
  bool unsaved_ = false;
  /// How many revocations it has last sent to the server.
  std::size_t revocations_told_ = 0;
  const Anchor& workspace_;
  Log log_;
  Client client_;
  Backoff backoff_;
  std::function<void(proto::Machine&)> describe_;
  std::mutex mutex_;
  std::stop_source current_;
  proto::Heartbeat beat_;
  /// The last reply's messages, which come again if the next beat is lost.
  std::set<std::pair<std::uint64_t, std::string>> delivered_;
};

}  // namespace muster
