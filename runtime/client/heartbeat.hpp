#pragma once

#include <set>

#include "client/client.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// The heartbeat of an agent or an edge.
class Heartbeat {
 public:
  Heartbeat(const Kit& kit, Duration stall_timeout, Duration longest_wait, Log log, std::size_t max_jobs = 0);

  /// Beats until `stop` is requested. `follow` gets each reply, with only the messages that are new, and an empty one
  /// whenever the server turns the sender away.
  void run(const std::stop_token& stop, const std::function<void(const proto::HeartbeatReply&)>& follow);
  /// Spares the server its time-out. A server that does not answer promptly is not waited for.
  void say_goodbye(const std::stop_token& stop);

 private:
  void keep(const proto::RevocationList& sent);

  /// There are revocations that it has not been able to write down.
  bool unsaved_ = false;
  Log log_;
  Client client_;
  Backoff backoff_;
  proto::Heartbeat beat_;
  /// The last reply's messages, which come again if the next beat is lost.
  std::set<std::pair<std::uint64_t, std::string>> delivered_;
};

}  // namespace muster
