#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include <muster/error.hpp>

#include "core/base/file.hpp"

namespace muster {

/// This machine is short of disk space, descriptors or memory, or a disk has gone. That is no job's fault, and may
/// pass.
class MachineFault : public Error {
 public:
  using Error::Error;
};

/// Whether this `errno` is such a fault.
bool is_machine_fault(int cause);
/// Whether the exception being handled is.
bool is_machine_fault();

/// Has Anchor::trouble report the cause for the next 15 seconds. It goes to the server, so it must name no file.
void note_machine_fault(const std::string& cause);

/// Tells whether a workspace is still the folder that it was when this was made. Safe from any thread.
class Anchor {
 public:
  explicit Anchor(const std::filesystem::path& workspace);

  /// False if it has been deleted, replaced or unmounted.
  bool holds() const;
  /// Throws MachineFault unless it holds.
  void require() const;
  std::uintmax_t free_bytes() const;
  bool is_full() const { return free_bytes() < (std::uintmax_t{256} << 10U); }
  /// What is wrong with the workspace, or has just been with this machine, as in "its disk is full". Empty if nothing
  /// is.
  std::string trouble() const;

 private:
  std::filesystem::path workspace_;
  /// Its lock, or the folder if it has none. While that is open, no other file can get its inode number.
  std::filesystem::path pinned_;
  Descriptor pin_;
  std::optional<FileStatus> first_;
};

}  // namespace muster
