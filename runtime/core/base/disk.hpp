#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "core/base/blob.hpp"

namespace muster {

/// The one seam between what must survive a loss of power and the file system: checkpoints' blobs, sites' state and
/// privacy ledgers. The seeded simulation puts a disk here that forgets whatever has not been synced.
///
/// A file's contents last once the file is synced. Its name, like any other change to a folder, lasts once that folder
/// is synced. Every failure is an exception that names the path.
class Disk {
 public:
  class NewFile {
   public:
    virtual ~NewFile() = default;
    virtual void write(const Blob& contents) = 0;
    virtual void sync() = 0;
  };

  virtual ~Disk() = default;

  /// Fails if the file exists.
  virtual std::unique_ptr<NewFile> create(const std::filesystem::path& path, unsigned mode) = 0;
  /// The bytes stay readable even if the file is then removed.
  virtual Bytes read(const std::filesystem::path& path) = 0;
  virtual bool exists(const std::filesystem::path& path) = 0;
  /// The names in a folder, or none if it does not exist.
  virtual std::vector<std::string> list(const std::filesystem::path& folder) = 0;
  /// Its parent must exist. It may exist itself.
  virtual void make_folder(const std::filesystem::path& folder) = 0;
  /// Within one folder.
  virtual void rename(const std::filesystem::path& from, const std::filesystem::path& to) = 0;
  /// The file need not exist.
  virtual void remove(const std::filesystem::path& path) = 0;
  virtual void sync_folder(const std::filesystem::path& folder) = 0;
  /// Waits until no other process holds the folder, and holds it for as long as the result lives.
  virtual std::shared_ptr<void> lock(const std::filesystem::path& folder) = 0;

  /// Makes the folder and those above it, if they are missing, so that they last.
  void make_folders(const std::filesystem::path& folder);
  /// The same, and it also lasts if a process that was killed made it and did not sync it. This always costs a sync.
  void settle_folder(const std::filesystem::path& folder);
  /// Replaces the file, whole or not at all, and returns once that lasts. It makes the folder if need be.
  void replace(const std::filesystem::path& path, const Blob& contents, unsigned mode = 0644);
};

/// This machine's file system. Safe from any thread.
Disk& real_disk();

}  // namespace muster
