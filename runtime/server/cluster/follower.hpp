#pragma once

#include <deque>
#include <map>
#include <mutex>

#include "client/client.hpp"
#include "wire/https_server.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// Serves for a leader: it passes each request on with its sender's certificate, and fetches a task's tensors once for
/// all of its sites. It decides nothing, so it can be lost at any moment.
class Follower final : public Service {
 public:
  Follower(Kit own, ServerAddress leader, Duration stall_timeout, std::filesystem::path spool_folder);

  std::size_t screen(const Identity& peer, const std::string& route) override;
  Outgoing answer(Request& request) override;
  /// Hangs up on the leader for the sites that have hung up here, so that they are given no task.
  void drop_abandoned();

 private:
  struct Copy {
    std::string digest;
    std::mutex filling;
    Bytes tensors;
  };
  /// One for each connection to this server.
  struct Upstream;

  Outgoing forward(Client& leader, Request& request, const std::string& control, const std::stop_token& stop) const;
  /// `Ask` is a Fetch or an AssignmentsRequest, and `Reply` what answers it.
  template <class Ask, class Reply>
  Outgoing serve_task(Client& leader, Request& request);
  Outgoing serve_more_tensors(Client& leader, Request& request);
  Bytes tensors_of(Client& leader, const std::string& job, const std::string& digest, const std::stop_token& stop);

  Kit kit_;
  const Duration stall_timeout_;
  const std::filesystem::path spool_folder_;
  const std::uint64_t id_;
  std::mutex mutex_;
  std::deque<std::shared_ptr<Copy>> copies_;
  std::map<const Incoming*, std::stop_source> held_;
};

}  // namespace muster
