#include "core/base/machine_fault.hpp"

#include <algorithm>
#include <array>
#include <mutex>

#include <fcntl.h>
#include <fmt/format.h>

#include "core/base/clock.hpp"

namespace muster {
namespace {

constexpr const char* swapped = "has been deleted, replaced or unmounted";

struct RecentFault {
  std::mutex mutex;
  std::string cause;
  Instant until;
};

RecentFault& recent_fault() {
  static RecentFault fault;
  return fault;
}

}  // namespace

bool is_machine_fault(int cause) {
  return std::ranges::count(std::array{ENOSPC, EDQUOT, EIO, EROFS, ESTALE, ENOTCONN, EMFILE, ENFILE}, cause) > 0;
}

bool is_machine_fault() {
  try {
    throw;
  } catch (const MachineFault&) {
    return true;
  } catch (const std::filesystem::filesystem_error& error) {
    if (!is_machine_fault(error.code().value())) return false;
    note_machine_fault(error.code().message());
    return true;
  } catch (...) {
    return false;
  }
}

void note_machine_fault(const std::string& cause) {
  RecentFault& recent = recent_fault();
  const std::scoped_lock lock(recent.mutex);
  recent.cause = cause;
  recent.until = Clock::now() + std::chrono::seconds(15);
}

Anchor::Anchor(const std::filesystem::path& workspace)
    : workspace_(workspace),
      pinned_(exists(workspace / "lock") ? workspace / "lock" : workspace),
      pin_(open(pinned_.c_str(), O_PATH | O_CLOEXEC)),
      first_(FileStatus::of(pinned_)) {}

bool Anchor::holds() const {
  const auto now = FileStatus::of(pinned_);
  return !first_ || (now && now->identity == first_->identity);
}

void Anchor::require() const {
  if (!holds()) throw MachineFault(fmt::format("the workspace {}; put it back where it was", swapped));
}

std::uintmax_t Anchor::free_bytes() const {
  std::error_code unknown;
  const std::uintmax_t free = std::filesystem::space(workspace_, unknown).available;
  return unknown ? 0 : free;
}

std::string Anchor::trouble() const {
  if (!holds()) return fmt::format("its workspace {}", swapped);
  if (is_full()) return "its disk is full";
  RecentFault& recent = recent_fault();
  const std::scoped_lock lock(recent.mutex);
  return Clock::now() < recent.until ? fmt::format("its system has just said \"{}\"", recent.cause) : "";
}

}  // namespace muster
