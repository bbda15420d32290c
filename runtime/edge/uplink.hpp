#pragma once

#include <deque>

#include "broker/roster.hpp"
#include "client/client.hpp"

namespace muster {

/// Tells the server above who is connected here and what they report, many things to a request.
class Uplink {
 public:
  Uplink(Client client, Roster& roster, Log log) : client_(std::move(client)), roster_(roster), log_(std::move(log)) {}

  /// For a thread of its own. `add` may put more into the news, and puts it in again if that is `complete`.
  void run(const std::stop_token& stop, const std::function<void(proto::News&)>& add);

  // These are safe from any thread.
  /// It never waits: when too many are queued, the oldest is lost.
  void send(proto::Report report);
  /// Has everyone's presence sent again, if `complete` with their certificates.
  void refresh(bool complete);

 private:
  proto::News gather();

  Client client_;
  Roster& roster_;
  Log log_;
  std::uint64_t roster_changes_ = 0;
  std::map<std::string, std::string> certificates_sent_;

  std::mutex mutex_;
  std::deque<proto::Report> reports_;
  std::size_t queued_bytes_ = 0;
  bool stale_ = true;
  bool complete_ = true;
};

}  // namespace muster
