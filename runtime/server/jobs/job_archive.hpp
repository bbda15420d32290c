#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <muster/controller.hpp>

#include "core/base/log.hpp"
#include "core/plugins/kept_builds.hpp"
#include "store/blob_folder.hpp"
#include "store/store.hpp"
#include "wire/file_set.hpp"

namespace muster {

/// Adds to a file of what others report, until it has 64 MiB. It is not synced, and a failure loses the text.
void append_report(const std::filesystem::path& file, const std::string& text);

/// All that the server keeps of one job: its folder in the workspace, and its checkpoints. Safe from any thread.
class JobArchive {
 public:
  JobArchive(Store& store, const std::filesystem::path& workspace, std::string id, Disk& disk = real_disk());

  const std::string& id() const { return id_; }
  const std::filesystem::path& folder() const { return folder_; }
  /// The working copy of the submitted files.
  std::filesystem::path job_folder() const { return folder_ / "job"; }
  std::filesystem::path log_folder() const { return folder_ / "logs"; }
  std::filesystem::path log_file() const { return log_folder() / "server.log"; }
  Log open_log(bool quiet) const { return Log("job " + id_, log_file(), quiet); }
  /// What a site chose to report.
  std::filesystem::path site_log_file(const std::string& site) const {
    return log_folder() / "sites" / (site + ".log");
  }
  /// The curves that sites and the server's components report, in a file for each.
  std::filesystem::path points_folder() const { return folder_ / "points"; }
  /// The copies of the server's plugins, which lie beside `jobs/`. With `for_job`, this job keeps to those that it
  /// loads.
  KeptBuilds kept_builds(bool for_job) const {
    return KeptBuilds(folder_.parent_path().parent_path() / "plugins", for_job ? folder_ / "plugins.json" : "");
  }
  bool has_kept_builds() const { return exists(folder_ / "plugins.json"); }
  const BlobFolder& blobs() const { return blobs_; }
  const BlobFolder& submission() const { return submission_; }

  /// Writes the working copy afresh, so that what runs is what was signed, whatever has happened on the disk since.
  void unpack(const proto::FileList& files, const proto::BlobRef& contents) const;

  /// See Store::require_folder.
  void require_folder() const { store_.require_folder(); }

  std::optional<proto::Checkpoint> latest() const;
  /// Throws InputError if the round is not kept.
  proto::Checkpoint kept(std::int64_t round) const;
  /// The checkpoint's blobs must be stored already. Old checkpoints go, with the blobs that only they named.
  void commit(const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt, const RoundPolicy& policy);
  void record_failure(const proto::RoundRecord& attempt) { store_.record_failure(id_, attempt); }
  std::vector<proto::RoundRecord> attempts(std::size_t skip, std::size_t limit) const {
    return store_.attempts(id_, skip, limit);
  }

  /// What each site has last said that it has spent. `ended` also looks at the attempts since the last commit.
  std::map<std::string, proto::Spending> privacy(bool ended) const;

  struct VerifiedBlob {
    Bytes bytes;
    std::string sha256;
  };
  /// One moment of the job, whose files stay readable while it goes on.
  struct Snapshot {
    std::optional<proto::Checkpoint> checkpoint;
    /// The models and the controllers' files, by their paths in a result folder.
    std::map<std::string, VerifiedBlob> files;
    std::size_t attempts = 0;
    /// Why later checkpoints were passed over.
    std::vector<std::string> damage;
  };
  /// Of one round, or of the last whose files are whole. Throws InputError if the round is not kept, or else Error.
  Snapshot snapshot(std::optional<std::int64_t> round = {}) const;

 private:
  /// Read on first use, since most stored jobs are never asked about again. It needs the lock held.
  std::vector<proto::Checkpoint>& checkpoints() const;
  void add_files_of_parts(Snapshot& snapshot) const;
  /// Whether the last checkpoint names this blob.
  bool was_committed(const std::string& name) const;

  Store& store_;
  const std::string id_;
  const std::filesystem::path folder_;
  const BlobFolder blobs_;
  const BlobFolder submission_;
  mutable std::mutex mutex_;
  mutable std::optional<std::vector<proto::Checkpoint>> loaded_;
};

}  // namespace muster
