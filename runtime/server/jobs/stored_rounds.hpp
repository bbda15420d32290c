#pragma once

#include "rounds/round_loop.hpp"
#include "server/jobs/job_archive.hpp"

namespace muster {

/// A job's rounds at the server: the round loop over each of its controllers in turn, going on from the archive's last
/// checkpoint and committing to that archive. It has no thread of its own.
class StoredRounds final : Committer {
 public:
  /// `recorded` is told of each attempt once the store has it.
  StoredRounds(JobArchive& archive, proto::Parent parent, Log log,
               std::function<void(const proto::RoundRecord&)> recorded)
      : archive_(archive), parent_(std::move(parent)), log_(std::move(log)), recorded_(std::move(recorded)) {}

  /// Tells a new broker which sites the last checkpoint has, and which have left.
  static void recall_sites(const JobArchive& archive, TaskBroker& broker, const Roster& roster);

  /// Returns true once the last controller has ended, or false as soon as it should not `go_on`. It can then be called
  /// again with other components. Throws as RoundLoop does.
  bool run(const RoundHost& host, const std::function<bool()>& go_on);

 private:
  void restore(const proto::Checkpoint& checkpoint);
  /// Commits the first model and the first sites, as checkpoint 0.
  void begin(const RoundHost& host, RoundLoop& loop);

  void commit(Attempt& attempt, const RoundPolicy& policy) override;
  void record_failure(const proto::RoundRecord& record) override;

  JobArchive& archive_;
  const proto::Parent parent_;
  const Log log_;
  const std::function<void(const proto::RoundRecord&)> recorded_;
  bool begun_ = false;
  JobProgress progress_;
};

}  // namespace muster
