#include "server/job_archive.hpp"

namespace muster {

JobArchive::JobArchive(Store& store, const std::filesystem::path& workspace, std::string id)
    : store_(store),
      id_(std::move(id)),
      folder_(workspace / "jobs" / id_),
      blobs_(folder_ / "blobs"),
      submission_(folder_ / "submission"),
      checkpoints_(store.checkpoints(id_)) {}

std::optional<proto::Checkpoint> JobArchive::latest() const {
  const std::scoped_lock lock(mutex_);
  return checkpoints_.empty() ? std::nullopt : std::optional(checkpoints_.back());
}

void JobArchive::commit(const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt) {
  std::unique_lock lock(mutex_);
  std::vector<std::int64_t> drop;
  while (checkpoints_.size() - drop.size() >= kept_checkpoints) drop.push_back(checkpoints_[drop.size()].sequence());
  store_.commit(id_, checkpoint, attempt, drop);
  checkpoints_.erase(checkpoints_.begin(), checkpoints_.begin() + std::ssize(drop));
  checkpoints_.push_back(checkpoint);

  std::set<std::string> named;
  for (const proto::Checkpoint& kept : checkpoints_) {
    named.insert({kept.model().name(), kept.state().name()});
    for (const auto& file : kept.files()) named.insert(file.blob().name());
  }
  lock.unlock();
  blobs_.keep_only(named);
}

JobArchive::Snapshot JobArchive::snapshot() const {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{.attempts = store_.count_attempts(id_)};
  if (checkpoints_.empty()) return snapshot;
  const proto::Checkpoint& last = snapshot.checkpoint.emplace(checkpoints_.back());
  if (last.model().size() > 0)
    snapshot.files.add("model.safetensors", blobs_.open(last.model()), last.model().sha256());
  for (const auto& file : last.files()) snapshot.files.add(file.path(), blobs_.open(file.blob()), file.blob().sha256());
  return snapshot;
}

}  // namespace muster
