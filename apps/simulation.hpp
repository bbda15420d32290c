#pragma once

// A simulation is a real federation in miniature: the same server and agents in this process, on loopback, with
// throw-away certificates. Each agent's one worker hosts many sites.

#include <cstdio>

#include <muster/parallel.hpp>

#include "admin.hpp"
#include "site/agent/agent.hpp"

namespace muster::cli {

struct Simulation {
  std::filesystem::path job;
  /// In order of name, and how the user gave them, as in "--sites 3".
  std::vector<HostedSite> sites;
  std::string sites_flag;
  /// Sites that the server knows of, as if they were switched off.
  std::vector<std::string> absent_sites;
  /// The result folder, if one is wanted.
  std::filesystem::path out;
  bool overwrite = false;
  /// Where the kits and workspaces stay. Without it they are deleted.
  std::filesystem::path keep;
  std::vector<std::string> overrides;
  std::vector<std::filesystem::path> plugins;
  std::size_t edges = 0;
  std::size_t min_count = 0;
  /// 0 runs the sites in this process.
  std::size_t workers = usable_cores();
  /// See AgentSetup.
  std::string python;
  bool foreground = false;
  /// Gets a line for each round.
  std::FILE* rounds = stdout;
};

/// Runs the job to its end, whichever that is, and returns its last status.
Json simulate(const Simulation& arguments);

}  // namespace muster::cli
