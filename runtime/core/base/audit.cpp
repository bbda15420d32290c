#include "core/base/audit.hpp"

#include <ranges>

#include <nlohmann/json.hpp>
#include <sys/file.h>
#include <unistd.h>

#include <muster/text.hpp>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// Whether the file ends in the middle of a line.
bool is_torn(const File& file, std::size_t size) {
  std::array last{std::byte{'\n'}};
  if (size > 0) file.read(size - 1, last);
  return last[0] != std::byte{'\n'};
}

/// Nothing for an empty file.
std::optional<std::string> digest_of_last_line(const File& file) {
  const std::size_t size = file.size();
  if (size == 0) return std::nullopt;
  const std::size_t end = is_torn(file, size) ? size : size - 1;
  for (std::size_t reach = 2048;; reach *= 4) {
    std::string tail(std::min(reach, end), 0);
    file.read(end - tail.size(), std::as_writable_bytes(std::span(tail)));
    if (const std::size_t before = tail.rfind('\n'); before != std::string::npos || reach >= end)
      return sha256(tail.substr(before + 1));
  }
}

/// Empty if the workspace has no line at all.
std::string digest_of_last_renamed_line(const fs::path& workspace) {
  const std::vector<fs::path> files = audit_files(workspace);
  for (const fs::path& file : std::views::reverse(files))
    if (access(file.c_str(), R_OK) == 0)
      if (const auto digest = digest_of_last_line(File::open(file))) return *digest;
  return {};
}

/// Keeps other processes from adding a line between this one's look at the last line and its own.
class Turn {
 public:
  explicit Turn(const File& file) : descriptor_(file.descriptor()) {
    if (TEMP_FAILURE_RETRY(flock(descriptor_, LOCK_EX)) != 0) throw_system_error("cannot lock the audit log");
  }
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn() { flock(descriptor_, LOCK_UN); }

 private:
  int descriptor_;
};

}  // namespace

std::vector<fs::path> audit_files(const fs::path& workspace) {
  std::vector<std::tuple<bool, fs::file_time_type, fs::path>> found;
  for (const auto& file : fs::directory_iterator(workspace)) {
    const std::string name = file.path().filename();
    // One that is being renamed just now has no time.
    std::error_code gone;
    if (name.starts_with("audit.jsonl") && !matches_any({"*.gz", "*.bz2", "*.xz", "*.zst"}, name) &&
        file.is_regular_file(gone))
      found.emplace_back(name == "audit.jsonl", file.last_write_time(gone), file.path());
  }
  std::ranges::sort(found);
  std::vector<fs::path> files;
  std::ranges::transform(found, std::back_inserter(files), [](const auto& one) { return std::get<2>(one); });
  return files;
}

AuditLog::AuditLog(const fs::path& workspace)
    : path_(workspace / "audit.jsonl"), workspace_(workspace), file_(File::appending(path_)) {}

void AuditLog::follow_rename() const {
  if (const auto now = FileStatus::of(path_); now && now->identity == known_.identity) return;
  workspace_.require();
  if (auto digest = digest_of_last_line(file_)) last_ = std::move(digest);
  file_ = File::appending(path_);
  known_ = {FileStatus::of(path_).value_or(FileStatus()).identity, 0};
}

void AuditLog::record(const std::string& who, const std::string& action, const std::string& outcome,
                      const Metadata& details) const {
  using Json = nlohmann::ordered_json;
  Json entry{{"format", audit_format},
             {"time", format_time(unix_time())},
             {"who", who},
             {"action", action},
             {"outcome", outcome}};
  for (const auto& [key, value] : details) std::visit([&](const auto& held) { entry[key] = held; }, value);
  const std::scoped_lock lock(mutex_);
  follow_rename();
  const Turn turn(file_);
  const std::size_t size = file_.size();
  if (size > 0 && size != known_.size) last_ = digest_of_last_line(file_);
  if (!last_) last_ = digest_of_last_renamed_line(folder());
  entry["previous"] = *last_;
  const std::string text = entry.dump(-1, ' ', true, Json::error_handler_t::replace);
  // A loss of power can leave half a line, which must not spoil this one.
  const std::string line = (size != known_.size && is_torn(file_, size) ? "\n" : "") + text + "\n";
  try {
    file_.write(0, std::as_bytes(std::span(line)));
    known_.size = size + line.size();
    last_ = sha256(text);
  } catch (const Error&) {
    // Its own half line goes. That fails for a file that is append-only, whose next line then mends it.
    std::error_code ignored;
    if (const std::size_t now = file_.size(); now < size + line.size() && is_torn(file_, now))
      resize_file(path_, size, ignored);
    known_.size = 0;
    throw;
  }
}

}  // namespace muster
