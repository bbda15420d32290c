#pragma once

#include "broker/site_service.hpp"
#include "server/scheduler/scheduler.hpp"
#include "wire/revocations.hpp"

namespace muster {

/// The site service of a server, which keeps what sites report in the jobs' logs.
class ServerSiteService final : public SiteService {
 public:
  ServerSiteService(const ServerParts& server, Scheduler& scheduler, Admission& admission)
      : SiteService(server.kit, server.roster, admission),
        server_(server),
        scheduler_(scheduler),
        admission_(admission) {}

  /// Stores the valid revocations, and puts out whoever they name.
  Revocations::Outcome revoke(const proto::RevocationList& list);

 private:
  std::shared_ptr<TaskBroker> broker(const std::string& job) override;
  void learn(const proto::RevocationList& list) override;
  void pass_on(const std::string& agent, const proto::Report& report) override;

  /// A slip in a retune pauses the job, once. If the job is resumed as it is, the site leaves.
  void take_refusal(const std::string& agent, proto::Report report);

  const ServerParts& server_;
  Scheduler& scheduler_;
  Admission& admission_;
};

}  // namespace muster
