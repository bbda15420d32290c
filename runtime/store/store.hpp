#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "store/records.pb.h"

namespace muster {

inline bool is_final(proto::JobRecord::State state) { return state >= proto::JobRecord::COMPLETED; }

inline std::vector<const proto::BlobRef*> blobs_of(const proto::Checkpoint& checkpoint) {
  std::vector<const proto::BlobRef*> blobs{&checkpoint.model(), &checkpoint.state()};
  for (const auto& file : checkpoint.files()) blobs.push_back(&file.blob());
  return blobs;
}

/// The durable record of jobs and rounds. Safe from any thread.
///
/// Opening a store starts a new epoch, and every write is on condition that no later one has begun. A write is one
/// transaction: when it returns it is on the disk, and when it throws Error nothing has changed, unless the store is
/// lost(), when it is not known.
class Store {
 public:
  virtual ~Store() = default;

  /// Where a job goes on from another: the checkpoint, and the attempts that led to it.
  struct Start {
    proto::Checkpoint checkpoint;
    std::vector<proto::RoundRecord> attempts;
  };
  virtual void add_job(const proto::JobRecord& job, const Start* start) = 0;
  /// Throws if the stored job is in a final state.
  virtual void update_job(const proto::JobRecord& job) = 0;
  virtual void delete_job(const std::string& job) = 0;
  /// In order of submission.
  virtual std::vector<proto::JobRecord> jobs() = 0;

  /// Adds a checkpoint, with the attempt that made it if one did, and forgets the checkpoints numbered in `drop`.
  /// Throws unless it directly follows the job's last, and the job is not in a final state.
  virtual void commit(const std::string& job, const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt,
                      const std::vector<std::int64_t>& drop) = 0;
  /// Records an attempt that made no checkpoint.
  virtual void record_failure(const std::string& job, const proto::RoundRecord& attempt) = 0;
  /// Oldest first.
  virtual std::vector<proto::Checkpoint> checkpoints(const std::string& job) = 0;
  /// Oldest first: at most `limit`, after the first `skip`.
  virtual std::vector<proto::RoundRecord> attempts(const std::string& job, std::size_t skip, std::size_t limit) = 0;
  virtual std::size_t count_attempts(const std::string& job) = 0;

  /// Adds it, or replaces the one of that name.
  virtual void put_participant(const proto::Participant& participant) = 0;
  virtual std::vector<proto::Participant> participants() = 0;
  /// Adds a signed revocation, unless it has the one with this id.
  virtual void add_revocation(const std::string& id, const std::string& record) = 0;
  /// In the order in which they were added.
  virtual std::vector<std::string> revocations() = 0;

  /// Throws MachineFault if the folder that goes with the store is no longer the one that it was opened with. Each
  /// write
  /// checks that too.
  virtual void require_folder() const = 0;

  /// Whether its epoch is over, so that every call fails.
  virtual bool lost() const = 0;
  /// Why, once it is.
  virtual std::string loss() const = 0;
};

/// Makes the file if need be. Throws Error if it was written by a later version of Muster.
std::unique_ptr<Store> open_sqlite_store(
    const std::filesystem::path& file, std::function<void()> require_folder = [] {});

}  // namespace muster
