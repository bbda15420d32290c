#include "core/plugins/job_plugins.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster {
namespace {

void add_nested_types(const Setting& setting, std::set<std::string>& types) {
  if (setting.key == "type" && setting.form == Setting::Form::scalar) types.insert(setting.text);
  for (const Setting& item : setting.items) add_nested_types(item, types);
}

/// A site cannot ask a plugin that it lacks for its types, so this goes by their prefix.
bool is_only_for_server(const JobSpec& job, const std::string& plugin, const std::set<std::string>& at_site) {
  const auto is_its = [&](const std::string& type) { return type.starts_with(plugin + "."); };
  return std::ranges::any_of(types_in(job.server), is_its) && std::ranges::none_of(at_site, is_its);
}

void require_listed(const JobSpec& job, const Catalog& catalog, const std::set<std::string>& at_site) {
  std::vector<std::string> names;
  std::ranges::transform(catalog.plugins(), std::back_inserter(names), &PluginFile::name);
  for (const auto& [name, range] : job.plugins) {
    if (std::ranges::count(names, name) > 0 || is_only_for_server(job, name, at_site)) continue;
    const std::string near = nearest_spelling(name, names);
    throw InputError(fmt::format("the job needs the plugin {} ({}), which is not installed there{}", name, range.text(),
                                 near.empty() ? "" : fmt::format("; did you mean \"{}\"?", near)));
  }
}

}  // namespace

std::set<std::string> types_in(const SideSpec& side, const std::string& site) {
  std::set<std::string> types;
  for (const auto* entries :
       {&side.actors, &side.data_filters, &side.result_filters, &side.handlers, &side.shared, &side.datasets}) {
    for (const ComponentEntry& entry : *entries) {
      if (!site.empty() && !matches_any(entry.sites, site)) continue;
      types.insert(entry.type());
      add_nested_types(*entry.setting, types);
    }
  }
  return types;
}

std::vector<proto::PluginBuild> builds_for(const JobSpec& job, const std::string& site, const Catalog& catalog,
                                           const std::set<std::string>& own) {
  if (catalog.plugins().empty() && job.plugins.empty()) return {};
  std::set<std::string> used = types_in(site.empty() ? job.server : job.site, site);
  if (job.model) used.insert(job.model->type());
  if (!site.empty()) require_listed(job, catalog, used);
  std::vector<proto::PluginBuild> builds;
  for (const PluginFile& plugin : catalog.plugins()) {
    const auto is_its = [&](const std::string& type) { return catalog.plugin_of(type) == &plugin; };
    const auto listed = job.plugins.find(plugin.name());
    const bool of_job = std::ranges::any_of(used, is_its) ||
                        (!site.empty() && listed != job.plugins.end() && !is_only_for_server(job, plugin.name(), used));
    if (!of_job && std::ranges::none_of(own, is_its)) continue;
    if (of_job && listed != job.plugins.end() && !listed->second.takes(plugin.build.version()))
      throw InputError(fmt::format("{} has the plugin {}, and the job needs {}",
                                   plugin.build.carried() ? "the job's own folder"
                                   : site.empty()         ? "the server"
                                                          : "it",
                                   name_and_version(plugin.build), listed->second.text()));
    builds.emplace_back(plugin.build).set_own(!of_job);
  }
  return builds;
}

std::string audit_text(const std::vector<proto::PluginBuild>& builds) {
  std::vector<std::string> texts;
  texts.reserve(builds.size());
  for (const proto::PluginBuild& build : builds) texts.push_back(name_and_version(build) + " " + build.sha256());
  return fmt::to_string(fmt::join(texts, ", "));
}

}  // namespace muster
