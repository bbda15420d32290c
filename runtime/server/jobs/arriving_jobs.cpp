#include "server/jobs/arriving_jobs.hpp"

#include <fmt/format.h>

namespace muster {

ArrivingJobs::Arrived ArrivingJobs::receive(const OpenedBundle& job, std::size_t offset, Incoming& request) {
  std::size_t size = 0;
  for (const proto::FileEntry& file : job.files.files()) size += file.size();
  if (offset != std::numeric_limits<std::size_t>::max() && offset + request.remaining() != size)
    throw InputError(
        fmt::format("the job's manifest lists {} bytes, but {} were sent", size, offset + request.remaining()));
  std::unique_lock lock(mutex_);
  if (!uploads_.contains(job.id)) {
    Spool spool(spool_folder_);
    uploads_[job.id].first = std::make_shared<Upload>(0, size, spool);
  }
  uploads_[job.id].second = Clock::now();
  const std::shared_ptr<Upload> upload = uploads_[job.id].first;
  lock.unlock();
  const auto forget = [&] {
    const std::scoped_lock held(mutex_);
    uploads_.erase(job.id);
  };
  try {
    if (const std::size_t received = upload->receive(offset, request); received < size) return {received};
  } catch (const NetworkError&) {
    const std::scoped_lock held(mutex_);
    if (uploads_.contains(job.id)) uploads_[job.id].second = Clock::now();
    throw;
  } catch (...) {
    forget();
    throw;
  }
  forget();
  return {size, upload->contents()};
}

void ArrivingJobs::sweep() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(uploads_, [](auto& entry) {
    const auto& [upload, asked] = entry.second;
    return upload.use_count() == 1 && Clock::now() - asked > std::chrono::minutes(10);
  });
}

}  // namespace muster
