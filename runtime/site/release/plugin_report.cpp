#include "site/release/plugin_report.hpp"

#include "site/site_policy.hpp"

namespace muster {

void PluginReport::add(const std::string& site, const Catalog& catalog, const std::set<std::string>& own) {
  std::vector<proto::PluginBuild> builds;
  try {
    builds = builds_for(job_, site, catalog, own);
  } catch (const InputError& error) {
    throw PolicyRefusal(error.what());
  }
  if (audit_ != nullptr && !builds.empty())
    audit_->record(site, "plugins", "loaded", {{"job", id_}, {"plugins", audit_text(builds)}});
  proto::PluginUse use;
  use.mutable_builds()->Assign(builds.begin(), builds.end());
  uses_.try_emplace(use.SerializeAsString(), use).first->second.add_sites(site);
}

std::vector<proto::PluginUse> PluginReport::uses() const {
  std::vector<proto::PluginUse> all;
  for (const auto& [key, use] : uses_)
    if (!use.builds().empty()) all.push_back(use);
  if (uses_.size() == 1 && !all.empty()) all.front().clear_sites();
  return all;
}

}  // namespace muster
