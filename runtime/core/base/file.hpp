#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include <muster/files.hpp>

#include "core/base/blob.hpp"

namespace muster {

/// Throws Error with `what` and the text of errno, or MachineFault if the cause is one.
[[noreturn]] void throw_system_error(std::string_view what);

/// Owns a file descriptor.
class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();
  int get() const { return fd_; }

 private:
  int fd_;
};

struct FileStatus {
  /// Its device and inode.
  std::pair<std::uint64_t, std::uint64_t> identity;
  std::size_t size = 0;

  /// Nothing if it is not there. It takes one system call.
  static std::optional<FileStatus> of(const std::filesystem::path& path);
};

/// An open file. Reads and writes are whole or throw Error, and are safe from any thread.
class File {
 public:
  /// Throws InputError unless it is a regular file that can be read.
  static File open(const std::filesystem::path& path);
  static File create(const std::filesystem::path& path, unsigned mode = 0644);
  /// Made if need be, and then private to this user. Its folder must exist.
  static File editable(const std::filesystem::path& path);
  /// Made if need be, and then private to this user. Every write goes to its end.
  static File appending(const std::filesystem::path& path);
  /// A file in `folder` that has no name, so that not even a crash leaves it behind.
  static File unnamed(const std::filesystem::path& folder);
  /// Holds `folder` against other processes for as long as the file is open. `user` words the error.
  static File lock(const std::filesystem::path& folder, std::string_view user);

  /// The same, but waits its turn.
  static File await_lock(const std::filesystem::path& folder);

  int descriptor() const { return descriptor_.get(); }
  std::size_t size() const;
  void read(std::size_t offset, std::span<std::byte> out) const;
  void write(std::size_t offset, std::span<const std::byte> bytes) const;
  /// Writes `blob` from the file's start.
  void write_whole(const Blob& blob) const;
  void truncate(std::size_t size) const;
  /// Takes this much of the disk for the file. False if there is not enough.
  bool allocate(std::size_t size) const;
  /// Returns once what has been written is on the disk.
  void sync() const;

 private:
  File(std::filesystem::path path, int flags, unsigned mode);

  std::filesystem::path path_;
  Descriptor descriptor_;
};

/// Like file_bytes, but opened anew for each read, so that thousands of files need no more than one descriptor.
Bytes unopened_file_bytes(const std::filesystem::path& path);
/// Throws InputError for a file of more than `limit` bytes.
std::string read_text(const std::filesystem::path& path, std::size_t limit = std::size_t{4} << 20U);

/// Like save_file.
void write_file(const std::filesystem::path& path, const Blob& contents, unsigned mode = 0644);
/// Copies each file below `from` to the same place below `to`.
void copy_files(const std::filesystem::path& from, const std::filesystem::path& to, unsigned mode = 0644);
void sync_folder(const std::filesystem::path& folder);

/// `folder`/`relative`. Throws InputError if that could lie outside the folder.
std::filesystem::path path_inside(const std::filesystem::path& folder, const std::string& relative);
/// Makes the folder if need be, and closes it to other users. Throws InputError for one that is meant for all, as /tmp
/// is.
std::filesystem::path private_folder(const std::filesystem::path& folder);

/// Throws InputError if `folder` exists and holds anything.
void require_empty_folder(const std::filesystem::path& folder);

/// Removes what a kill has left below `folder` of files that were being written and of temporary folders. Nobody may be
/// writing there.
void sweep_litter(const std::filesystem::path& folder);

/// A fresh folder that only this user can enter, removed with its contents at the end.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(const std::filesystem::path& parent = std::filesystem::temp_directory_path());
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

}  // namespace muster
