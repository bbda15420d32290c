#pragma once

#include <stop_token>
#include <string>

#include <muster/component.hpp>

#include "core/base/blob.hpp"
#include "core/base/log.hpp"
#include "wire/messages.pb.h"

namespace muster {

struct Fetched {
  proto::FetchReply reply;
  Bytes tensors;
  /// The name in the certificate of the server that answered.
  std::string server;
};

/// A result, ready to send.
struct Answer {
  proto::Result message;
  Blob tensors;
};

class ResultRelease;

/// An answer that a site's one way out has cleared and audited. Nothing else can make one, and a channel sends no
/// other.
class Cleared {
 public:
  const Answer& answer() const { return answer_; }

 private:
  friend class ResultRelease;
  explicit Cleared(const Answer& answer) : answer_(answer) {}

  const Answer& answer_;
};

/// Says that `site`, or with no name every site of the sender, takes no further task of the job.
inline proto::Report leave_report(const std::string& site, const std::string& cause, bool by_policy = false) {
  proto::Report report;
  auto& leave = *report.add_leaves();
  leave.set_site(site);
  leave.set_cause(cause.substr(0, 10'000));
  leave.set_by_policy(by_policy);
  return report;
}

/// All that a worker has of the world outside it, the passing of time included.
/// fetch and send keep trying until they succeed or `stop` is requested.
class Channel {
 public:
  virtual ~Channel() = default;

  /// The server's next answer. The reply is empty if `stop` was requested first.
  virtual Fetched fetch(const std::stop_token& stop) = 0;
  /// Returns whether the server has given its verdict.
  virtual bool send(const Cleared& result, const std::stop_token& stop) = 0;
  virtual void pause(Duration time, const std::stop_token& stop) = 0;
  /// Called from any thread. It does not wait for the server.
  virtual void report(const proto::Report& report) = 0;
};

}  // namespace muster
