#include "server/job_archive.hpp"

#include <ranges>

#include <muster/text.hpp>

namespace muster {

JobArchive::JobArchive(Store& store, const std::filesystem::path& workspace, std::string id)
    : store_(store),
      id_(std::move(id)),
      folder_(workspace / "jobs" / id_),
      blobs_(folder_ / "blobs"),
      submission_(folder_ / "submission"),
      checkpoints_(store.checkpoints(id_)) {}

void JobArchive::unpack(const proto::FileList& files, const proto::BlobRef& contents) const {
  // A retune may be reading the folder, so files are replaced one by one, and only strays are removed.
  unpack_files(files, submission_.open(contents), job_folder());
  std::set<std::filesystem::path> strays;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(job_folder()))
    if (!entry.is_directory()) strays.insert(entry.path());
  for (const auto& file : files.files()) strays.erase(job_folder() / file.path());
  for (const auto& stray : strays) std::filesystem::remove(stray);
}

std::optional<proto::Checkpoint> JobArchive::latest() const {
  const std::scoped_lock lock(mutex_);
  return checkpoints_.empty() ? std::nullopt : std::optional(checkpoints_.back());
}

void JobArchive::commit(const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt,
                        const RoundPolicy& policy) {
  std::unique_lock lock(mutex_);
  std::vector<std::int64_t> drop;
  const auto due = [&](const proto::Checkpoint& one) { return one.sequence() % policy.checkpoint_every == 0; };
  int kept_so_far = due(checkpoint) ? 1 : 0;
  for (const proto::Checkpoint& earlier : std::views::reverse(checkpoints_))
    if (!due(earlier) || ++kept_so_far > policy.checkpoints_kept) drop.push_back(earlier.sequence());
  store_.commit(id_, checkpoint, attempt, drop);
  std::erase_if(checkpoints_, [&](const proto::Checkpoint& earlier) {
    return std::ranges::find(drop, earlier.sequence()) != drop.end();
  });
  checkpoints_.push_back(checkpoint);

  std::set<std::string> named;
  for (const proto::Checkpoint& kept : checkpoints_) {
    named.insert({kept.model().name(), kept.state().name()});
    for (const auto& file : kept.files()) named.insert(file.blob().name());
  }
  lock.unlock();
  blobs_.keep_only(named);
}

JobArchive::Snapshot JobArchive::snapshot(std::optional<std::int64_t> round) const {
  const std::scoped_lock lock(mutex_);
  Snapshot snapshot{.attempts = store_.count_attempts(id_)};
  std::vector<std::string> kept;
  for (const proto::Checkpoint& one : std::views::reverse(checkpoints_)) {
    kept.insert(kept.begin(), std::to_string(one.sequence()));
    if (round && one.sequence() != *round) continue;
    try {
      FileSet files;
      if (one.model().size() > 0)
        files.add("model.safetensors", blobs_.open_verified(one.model()), one.model().sha256());
      for (const auto& file : one.files())
        files.add(file.path(), blobs_.open_verified(file.blob()), file.blob().sha256());
      snapshot.files = std::move(files);
      snapshot.checkpoint = one;
      return snapshot;
    } catch (const Error& error) {
      snapshot.damage.push_back(fmt::format("round {} cannot be read: {}", one.sequence(), error.what()));
    }
  }
  if (!snapshot.damage.empty()) throw Error(snapshot.damage.front());
  if (round)
    throw InputError(fmt::format("round {} of job {} is not kept; it has {}", *round, id_,
                                 kept.empty() ? "none" : list_names(kept, 20)));
  return snapshot;
}

}  // namespace muster
