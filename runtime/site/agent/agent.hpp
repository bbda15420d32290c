#pragma once

#include <atomic>
#include <filesystem>
#include <stop_token>
#include <string>
#include <vector>

#include "wire/kit.hpp"

namespace muster {

struct HostedSite {
  std::string name;
  /// Its site.yml, which is read again for each job. Empty for the defaults.
  std::filesystem::path config;
  /// For a file that was not there when the agent started.
  bool may_be_absent = false;

  std::filesystem::path config_now() const { return may_be_absent && !std::filesystem::exists(config) ? "" : config; }
};

struct AgentSetup {
  Kit kit;
  std::filesystem::path workspace;
  /// The kit's own site, or in a simulation all that it speaks for. The first one's settings govern the agent.
  std::vector<HostedSite> sites;
  /// The command that starts a worker process. With none, each worker is a thread of the agent's process.
  std::vector<std::string> worker_command;
  /// Allows job code, keeps no results and keeps its own log off stderr.
  bool simulated = false;
  /// Loaded beside those of each site.yml.
  std::vector<std::filesystem::path> plugins;
  /// In a simulation, takes the place of each site's `min_count`, unless it is 0.
  std::size_t min_count = 0;
  /// Likewise for each site's `python` and `environments`, unless it is empty.
  std::string python;
  /// Scripts have the terminal.
  bool foreground = false;
  /// If it is not null, counts the jobs that have yet to end here.
  std::atomic<int>* jobs_at_work = nullptr;
};

/// Holds the heartbeat, and runs a worker for each job that the server gives the site, until `stop` is requested.
/// Throws at once if the settings are wrong or the workspace is in use, but never for want of a server.
void run_agent(const AgentSetup& setup, const std::stop_token& stop);

}  // namespace muster
