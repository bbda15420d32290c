#include "core/plugins/code_policy.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {

CodePolicy CodePolicy::read(OptionReader& file, Options& policy, const std::filesystem::path& folder) {
  CodePolicy read{.plugins = file.get<std::vector<std::filesystem::path>>("plugins", {},
                                                                          "the installed plugins, or folders of them"),
                  .job_code = policy.get<std::vector<std::string>>(
                      "job_code", {"deny"},
                      "whether a job's own scripts and plugins run here: deny, allow, or a list of approved digests"),
                  .own_options = OwnOptions::read(file, folder)};
  for (const std::string& word : read.job_code) {
    const bool keyword = read.job_code.size() == 1 && (word == "allow" || word == "deny");
    if (!keyword && (word.size() != 64 || word.find_first_not_of("0123456789abcdef") != std::string::npos))
      policy.reject(
          "job_code",
          fmt::format(
              "job_code must be deny, allow, or a list of whole digests as `muster job check` prints them, not \"{}\"",
              word));
  }
  return read;
}

std::string CodePolicy::objection(const JobCode& code, const std::string& file) const {
  const auto inside = std::ranges::find_if(
      code.files, [](const std::string& path) { return path.starts_with("plugins/") || path.ends_with(".pt"); });
  if (sandboxed && inside != code.files.end())
    return fmt::format(
        "it carries {}, and {} would run inside Muster's own process, which policy.sandbox in {} cannot confine; {}",
        *inside, inside->ends_with(".pt") ? "TorchScript" : "a plugin", file,
        inside->ends_with(".pt") ? "use a script, with its weights as safetensors"
                                 : "have that machine install the plugin");
  if (code.files.empty() ||
      std::ranges::any_of(job_code, [&](const std::string& word) { return word == "allow" || word == code.digest; }))
    return "";
  return fmt::format("it carries code ({}); approve digest {} under policy.job_code in {}", list_names(code.files, 3),
                     code.digest, file);
}

void CodePolicy::load_plugins(Catalog& catalog, PluginFiles carries, const KeptBuilds* kept) const {
  catalog.use(own_options);
  const PluginFiles installed = kept != nullptr ? kept->choose(plugins_at(plugins)) : plugins_at(plugins);
  // A plugin that a job replaces is not even loaded, unless it may have a type that the machine needs.
  const auto is_imposed = [&](const PluginFile& plugin) {
    std::vector<std::string> lacking;
    std::ranges::copy_if(imposed, std::back_inserter(lacking),
                         [&](const std::string& type) { return catalog.find(ComponentKind::shared, type) == nullptr; });
    if (lacking.empty()) return false;
    Catalog alone;
    alone.load(plugin);
    return std::ranges::any_of(lacking, [&](const std::string& type) { return alone.plugin_of(type) != nullptr; });
  };
  for (const PluginFile& plugin : installed) {
    const auto replaces_it = [&](const PluginFile& other) { return other.name() == plugin.name(); };
    if (std::ranges::any_of(carries, replaces_it) && !is_imposed(plugin)) continue;
    std::erase_if(carries, replaces_it);
    catalog.load(plugin);
  }
  for (const PluginFile& plugin : carries) catalog.load(plugin);
  if (kept != nullptr) kept->pin(installed);
}

CodePolicy CodePolicy::with(const std::vector<std::filesystem::path>& more) const {
  CodePolicy wider = *this;
  wider.plugins.insert(wider.plugins.end(), more.begin(), more.end());
  return wider;
}

}  // namespace muster
