#pragma once

#include "broker/site_service.hpp"
#include "server/jobs/scheduler.hpp"

namespace muster {

/// The desk of a server, which keeps what sites report in the jobs' logs.
class ServerDesk final : public Desk {
 public:
  ServerDesk(const ServerParts& server, Scheduler& scheduler, Gate& gate)
      : Desk(server.kit, server.roster, gate), server_(server), scheduler_(scheduler) {}

 private:
  std::shared_ptr<Exchange> exchange(const std::string& job) override;
  void pass_on(const std::string& speaker, const proto::Report& report) override;

  const ServerParts& server_;
  Scheduler& scheduler_;
};

}  // namespace muster
