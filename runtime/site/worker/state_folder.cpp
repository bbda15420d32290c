#include "site/worker/state_folder.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"

namespace muster {
namespace {

std::string round_prefix(const proto::Task& task) { return fmt::format("{}-{}-", task.controller(), task.round()); }

}  // namespace

DurableState StateFolder::load(const std::string& version) const {
  if (version.empty()) return {};
  try {
    return DurableState::decode(file_bytes(path_inside(folder_, version)));
  } catch (const Error& error) {
    throw Error(fmt::format("the site's saved state for this job is lost or damaged: {}", error.what()));
  }
}

std::string StateFolder::save(const proto::Task& task, const DurableState& state) const {
  std::string version = round_prefix(task) + random_name();
  write_file(folder_ / version, state.encode(), 0600);
  return version;
}

void StateFolder::prune(const proto::Task& task) const {
  if (!std::filesystem::exists(folder_)) return;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    const std::string version = entry.path().filename();
    if (version != task.state() && version != task.committed_state() && !version.starts_with(round_prefix(task)) &&
        std::ranges::count(task.kept_states(), version) == 0)
      std::filesystem::remove(entry.path());
  }
}

}  // namespace muster
