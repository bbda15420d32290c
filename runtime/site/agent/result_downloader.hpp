#pragma once

#include <condition_variable>
#include <mutex>
#include <set>
#include <string>
#include <thread>

#include "client/client.hpp"
#include "site/agent/agent.hpp"
#include "site/agent/kept_jobs.hpp"

namespace muster {

/// Fetches the models of jobs that have completed into WORKSPACE/results/ID, on a thread of its own. It asks about
/// every job in the workspace until that has ended, so a site that was away at the end still gets them. It then
/// forgets the jobs that are older than `keep_ended_jobs`.
class ResultDownloader {
 public:
  ResultDownloader(const AgentSetup& agent, const AuditLog& audit, Duration stall_timeout, Log log);

  /// The jobs that the server has just said the site is running.
  void running(std::set<std::string> jobs);

 private:
  void work(const std::stop_token& stop);
  void collect_all(const std::set<std::string>& running, const std::stop_token& stop);
  /// Returns whether there is no more to ask about the job.
  bool collect(const std::string& job, const std::stop_token& stop);

  const AgentSetup& agent_;
  const AuditLog& audit_;
  const KeptJobs kept_;
  Client client_;
  const Log log_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<std::set<std::string>> running_;
  std::jthread thread_;
};

}  // namespace muster
