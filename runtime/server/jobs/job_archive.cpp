#include "server/jobs/job_archive.hpp"

#include <fstream>
#include <ranges>

#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/base/machine_fault.hpp"
#include "rounds/job_state.hpp"

namespace muster {

void append_report(const std::filesystem::path& file, const std::string& text) {
  if (text.empty()) return;
  std::filesystem::create_directories(file.parent_path());
  if (!std::filesystem::exists(file) || std::filesystem::file_size(file) < (std::size_t{64} << 20U))
    std::ofstream(file, std::ios::app) << text;
}

JobArchive::JobArchive(Store& store, const std::filesystem::path& workspace, std::string id, Disk& disk)
    : store_(store),
      id_(std::move(id)),
      folder_(workspace / "jobs" / id_),
      blobs_(folder_ / "blobs", disk),
      submission_(folder_ / "submission", disk) {}

std::vector<proto::Checkpoint>& JobArchive::checkpoints() const {
  if (!loaded_) loaded_ = store_.checkpoints(id_);
  return *loaded_;
}

void JobArchive::unpack(const proto::FileList& files, const proto::BlobRef& contents) const {
  // A retune may be reading the folder, so files are replaced one by one, and only strays are removed.
  if (!lacking_in(job_folder(), files).files().empty()) unpack_files(files, submission_.open(contents), job_folder());
  std::set<std::filesystem::path> strays;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(job_folder()))
    if (!entry.is_directory()) strays.insert(entry.path());
  for (const auto& file : files.files()) strays.erase(job_folder() / file.path());
  for (const auto& stray : strays) std::filesystem::remove(stray);
}

std::optional<proto::Checkpoint> JobArchive::latest() const {
  const std::scoped_lock lock(mutex_);
  return checkpoints().empty() ? std::nullopt : std::optional(checkpoints().back());
}

bool JobArchive::was_committed(const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  return !checkpoints().empty() && std::ranges::count(blobs_of(checkpoints().back()), name, &proto::BlobRef::name) > 0;
}

void JobArchive::commit(const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt,
                        const RoundPolicy& policy) {
  // Listed before the commit, so that a leader that freezes after it cannot remove what its successor has stored.
  std::set<std::string> unused = blobs_.names();
  // A folder that was away for a moment has not got what was written meanwhile.
  for (const proto::BlobRef* blob : blobs_of(checkpoint))
    if (!blob->name().empty() && !unused.contains(blob->name()) && !was_committed(blob->name()))
      throw MachineFault(fmt::format("{} has lost a file that was just written", folder_.string()));
  std::unique_lock lock(mutex_);
  std::vector<std::int64_t> drop;
  const auto due = [&](const proto::Checkpoint& one) { return one.sequence() % policy.checkpoint_every == 0; };
  int kept_so_far = due(checkpoint) ? 1 : 0;
  for (const proto::Checkpoint& earlier : std::views::reverse(checkpoints()))
    if (!due(earlier) || ++kept_so_far > policy.checkpoint_keep) drop.push_back(earlier.sequence());
  store_.commit(id_, checkpoint, attempt, drop);
  std::erase_if(checkpoints(), [&](const proto::Checkpoint& earlier) {
    return std::ranges::find(drop, earlier.sequence()) != drop.end();
  });
  checkpoints().push_back(checkpoint);

  for (const proto::Checkpoint& kept : checkpoints())
    for (const proto::BlobRef* blob : blobs_of(kept)) unused.erase(blob->name());
  lock.unlock();
  for (const std::string& name : unused) blobs_.remove(name);
}

std::map<std::string, proto::Spending> JobArchive::privacy(bool ended) const {
  const proto::Checkpoint last = latest().value_or(proto::Checkpoint());
  std::map<std::string, proto::Spending> spent(last.privacy().begin(), last.privacy().end());
  for (std::size_t position = ended ? store_.count_attempts(id_) : 0; position-- > 0;) {
    const std::vector<proto::RoundRecord> attempt = attempts(position, 1);
    if (attempt.empty() || attempt[0].sequence() <= last.sequence()) break;
    for (const auto& site : attempt[0].sites())
      if (site.has_privacy() && site.privacy().releases() > spent[site.name()].releases())
        spent[site.name()] = site.privacy();
  }
  return spent;
}

proto::Checkpoint JobArchive::kept(std::int64_t round) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> rounds;
  for (const proto::Checkpoint& one : checkpoints()) {
    if (one.sequence() == round) return one;
    rounds.push_back(std::to_string(one.sequence()));
  }
  throw InputError(fmt::format("round {} of job {} is not kept; it has {}", round, id_,
                               rounds.empty() ? "none" : list_names(rounds, 20)));
}

void JobArchive::add_files_of_parts(Snapshot& snapshot) const {
  const proto::Checkpoint& checkpoint = *snapshot.checkpoint;
  if (checkpoint.files_of_parts().empty()) return;
  Appended appended;
  for (const proto::RoundRecord& attempt : attempts(0, snapshot.attempts))
    if (attempt.sequence() <= checkpoint.sequence()) add_appended(appended, attempt);
  for (const auto& [path, contents] : files_of_parts(checkpoint, appended))
    snapshot.files[path] = {contents, sha256(contents)};
}

JobArchive::Snapshot JobArchive::snapshot(std::optional<std::int64_t> round) const {
  Snapshot snapshot;
  for (std::int64_t latest = round.value_or(std::numeric_limits<std::int64_t>::max());;) {
    if (round) kept(*round);
    std::unique_lock lock(mutex_);
    const auto after = std::ranges::upper_bound(checkpoints(), latest, {}, &proto::Checkpoint::sequence);
    snapshot.attempts = store_.count_attempts(id_);
    if (after == checkpoints().begin() || (round && after[-1].sequence() != *round)) break;
    const proto::Checkpoint& one = snapshot.checkpoint.emplace(after[-1]);
    try {
      snapshot.files.clear();
      if (one.model().size() > 0)
        snapshot.files["model.safetensors"] = {blobs_.open(one.model()), one.model().sha256()};
      for (const auto& file : one.files())
        snapshot.files[file.path()] = {blobs_.open(file.blob()), file.blob().sha256()};
      // Open files outlast their removal, so commits need not wait for the hashing.
      lock.unlock();
      for (const auto& [path, blob] : snapshot.files)
        if (sha256(blob.bytes) != blob.sha256) throw Error(path + " is damaged: it does not match its digest");
      add_files_of_parts(snapshot);
      return snapshot;
    } catch (const Error& error) {
      snapshot.damage.push_back(fmt::format("round {} cannot be read: {}", one.sequence(), error.what()));
      latest = one.sequence() - 1;
    }
  }
  if (!snapshot.damage.empty()) throw Error(snapshot.damage.front());
  return snapshot;
}

}  // namespace muster
