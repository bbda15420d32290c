#include "site/worker/state_folder.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "site/release/result_release.hpp"
#include "wire/routes.hpp"

namespace muster {
DurableState StateFolder::load(const std::string& version) const {
  if (version.empty()) return {};
  // A later state means that the server has gone back. Without one, the workspace may yet be put back.
  if (!disk_.exists(path_inside(folder_, version)) && !disk_.list(folder_).empty())
    throw LostState(
        "the site's saved state for this round is lost, or the site has moved past it, as after the server was "
        "restored from a backup. Start the job afresh with `muster job clone ID`");
  try {
    return DurableState::decode(disk_.read(path_inside(folder_, version)));
  } catch (const MachineFault&) {
    throw;
  } catch (const Error& error) {
    throw Error(fmt::format("the site's saved state for this job is lost or damaged: {}", error.what()));
  }
}

std::string StateFolder::save(const proto::Task& task, const DurableState& state) const {
  std::string version = state_prefix(task.controller(), task.round()) + random_name();
  if (!settled_) disk_.settle_folder(folder_);
  settled_ = true;
  disk_.replace(folder_ / version, state.encode(), 0600);
  return version;
}

void StateFolder::prune(const proto::Task& task) const {
  // A server that has gone back to a backup must not cost the site its later state.
  if (!task.state().empty() && !disk_.exists(path_inside(folder_, task.state()))) return;
  for (const std::string& version : disk_.list(folder_)) {
    const auto keeps = [&](const std::string& name) { return !name.empty() && version.starts_with(name); };
    if (!keeps(task.state()) && !keeps(task.committed_state()) &&
        !keeps(state_prefix(task.controller(), task.round())) && std::ranges::none_of(task.kept_states(), keeps))
      disk_.remove(folder_ / version);
  }
}

}  // namespace muster
