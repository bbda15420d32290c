#pragma once

#include "server/api/call.hpp"
#include "server/api/server_site_service.hpp"

namespace muster {

std::vector<std::string_view> route_paths();
/// Answers a request, if the table of routes has it and the caller's certificate gives the right to it.
class Router final : public Service {
 public:
  Router(const ServerParts& server, Scheduler& scheduler, Admission& admission)
      : server_(server), scheduler_(scheduler), admission_(admission), site_service_(server, scheduler, admission) {}

  std::size_t screen(const Identity& peer, const std::string& route) override;
  Outgoing answer(Request& request) override;

 private:
  /// Answers a request that another server of the cluster has passed on, as if its sender had made it here.
  Outgoing answer_forwarded(Request& request);
  /// Audits the exception being handled. A site that is refused keeps trying, so repeats are left out for a minute.
  void audit_refusal(const Identity& peer, std::string_view path, Metadata details);

  const ServerParts& server_;
  Scheduler& scheduler_;
  Admission& admission_;
  ServerSiteService site_service_;
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string_view>, Instant> quiet_until_;
};

}  // namespace muster
