#pragma once

#include <filesystem>
#include <mutex>

#include "core/base/machine_fault.hpp"

namespace muster {

/// A file of 16 MiB in a server's workspace. On a full disk its space is lent out, so that the server can still start,
/// and admins can still stop and delete jobs and revoke certificates. Safe from any thread.
class Reserve {
 public:
  /// It starts out lent.
  explicit Reserve(const std::filesystem::path& workspace) : file_(workspace / "reserve"), workspace_(workspace) {
    lend();
  }

  /// Frees the space, if the disk is full.
  void lend() {
    const std::scoped_lock lock(mutex_);
    std::error_code ignored;
    if (workspace_.is_full()) std::filesystem::remove(file_, ignored);
  }

  /// Takes as much of it back as there is.
  void refill() {
    const std::scoped_lock lock(mutex_);
    try {
      workspace_.require();
      const File file = File::editable(file_);
      if (const std::size_t room = std::min(size, file.size() + workspace_.free_bytes()); room > file.size())
        file.allocate(room);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the status names the trouble
    }
  }

 private:
  static constexpr std::size_t size = std::size_t{16} << 20U;

  const std::filesystem::path file_;
  const Anchor workspace_;
  std::mutex mutex_;
};

}  // namespace muster
