#pragma once

#include <map>
#include <mutex>

#include "broker/upload.hpp"
#include "core/base/clock.hpp"
#include "wire/bundle.hpp"

namespace muster {

/// The files of jobs that are being submitted, so that a submission that is cut goes on where it stopped. They have no
/// names on the disk, and a restart forgets them. Safe from any thread.
class ArrivingJobs {
 public:
  explicit ArrivingJobs(std::filesystem::path spool_folder) : spool_folder_(std::move(spool_folder)) {}

  struct Arrived {
    std::size_t bytes = 0;
    /// The files end to end, once all are here. The job is then no longer kept.
    std::optional<Bytes> files;
  };
  /// Takes the request's blob, if `offset` is where the job's files stand. Throws InputError unless it ends with them.
  Arrived receive(const OpenedBundle& job, std::size_t offset, Incoming& request);
  /// Drops those that have made no request for ten minutes.
  void sweep();

 private:
  const std::filesystem::path spool_folder_;
  std::mutex mutex_;
  std::map<std::string, std::pair<std::shared_ptr<Upload>, Instant>> uploads_;
};

}  // namespace muster
