#pragma once

#include <cstdio>
#include <functional>
#include <stop_token>
#include <string>

#include "admin.hpp"

namespace muster::cli {

struct FollowOptions {
  /// Where a line goes for each attempt at a round, if anywhere.
  std::FILE* rounds = nullptr;
  bool json = false;
  std::stop_token stop;
  /// Called a few times a second. It may throw, to give up.
  std::function<void()> check;
};

/// Waits for the job to end, through any restart of the server, and returns its last status. What it waits for goes
/// to stderr, with a progress bar on a terminal. Throws Error if stopped.
Json follow_job(Admin& admin, const std::string& job, const FollowOptions& options);

/// Throws Error with the job's reason unless it has completed.
void require_completed(const Json& status);
/// That error's message. Empty if the job has completed.
std::string failure_of(const Json& status);

/// As in "test loss 0.4012  test accuracy 0.8571", of a status or an attempt.
std::string format_metrics(const Json& record);

/// The sites that a job goes without, with a sentence for each reason.
std::vector<std::string> describe_absent(const Json& status);

}  // namespace muster::cli
