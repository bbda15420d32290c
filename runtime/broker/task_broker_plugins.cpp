// What the broker keeps for the job's thread about its sites' plugins, and about those that have refused the job.

#include "broker/task_broker.hpp"
#include "wire/routes.hpp"

namespace muster {

void TaskBroker::note_plugins(const std::string& agent, std::vector<proto::PluginUse> uses) {
  // These go into every checkpoint, so what no honest site would say is dropped.
  const auto is_odd = [](const proto::PluginBuild& build) { return build.ByteSizeLong() > 300; };
  std::erase_if(uses, [&](const proto::PluginUse& use) {
    return use.builds_size() > 50 || std::ranges::any_of(use.builds(), is_odd);
  });
  std::vector<proto::PluginUse>& known = plugins_.by_agent[agent];
  if (same_messages(known, uses)) return;
  known = std::move(uses);
  ++plugins_.version;
}

std::optional<PluginUses> TaskBroker::plugins(std::optional<std::uint64_t> seen) const {
  const std::scoped_lock lock(mutex_);
  return seen == plugins_.version ? std::nullopt : std::optional(plugins_);
}

std::map<std::string, std::string> TaskBroker::take_refusals() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(refusals_, {});
}

}  // namespace muster
