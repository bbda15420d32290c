#pragma once

#include "broker/roster.hpp"
#include "core/job/job_spec.hpp"

namespace muster {

/// The connected sites that a job allows.
class Candidates {
 public:
  /// Both must outlive this.
  Candidates(const Roster& roster, const SiteNeeds& needs);

  /// Those that have room for another job.
  const std::vector<std::string>& agents() const { return agents_; }
  /// What a job that has yet to begin waits for. Empty if it can.
  std::string waiting() const;

 private:
  const Roster& roster_;
  const SiteNeeds& needs_;
  std::vector<std::string> agents_;
  std::vector<std::string> free_;
  std::vector<std::string> busy_;
};

}  // namespace muster
