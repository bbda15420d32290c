#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "client/client.hpp"
#include "site/agent/agent.hpp"
#include "site/approval/job_request.hpp"
#include "site/site_config.hpp"

namespace muster {

/// The agent's part in approvals, on a thread of its own: it fetches the jobs that the server offers into JobRequests,
/// and watches what the owner decides. It builds no component and opens no dataset. What it says only spares the server
/// from giving the site a job too early, since the Supervisor looks at the decisions for itself.
class Inbox {
 public:
  /// `on_news` is called whenever describe() has something else to say.
  Inbox(const AgentSetup& agent, SiteConfig config, const AuditLog& audit, Log log, std::function<void()> on_news);

  /// These two are safe from any thread.
  void take(std::vector<proto::Offer> offers);
  void describe(proto::Machine& machine) const;

 private:
  struct Fetched {
    int retunes = -1;
    /// Empty for a job that the site refuses whatever its owner says, as for its signer.
    std::string digest;
  };

  void work(const std::stop_token& stop);
  void read_settings();
  void look(const std::vector<proto::Offer>& offers, const std::stop_token& stop);
  Fetched fetch(const proto::Offer& offer, const std::stop_token& stop) const;
  proto::Decision decision_on(const std::string& job, const Fetched& fetched) const;

  const AgentSetup& agent_;
  SiteConfig config_;
  std::string settings_digest_;
  const AuditLog& audit_;
  const Log log_;
  const std::function<void()> on_news_;
  std::map<std::string, Fetched> fetched_;

  mutable std::mutex mutex_;
  /// Unset until the server has answered a heartbeat.
  std::optional<std::vector<proto::Offer>> offers_;
  bool asks_first_;
  std::vector<proto::Decision> decisions_;
  std::jthread thread_;
};

}  // namespace muster
