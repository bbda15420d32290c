#include "core/job/resources.hpp"

#include <fmt/format.h>

namespace muster {
namespace {

using Command = std::vector<std::string>;

/// A script runs in the job's folder, so a word that names a file beside the settings gets that file's full path.
std::optional<Command> read_command(Options& options, const std::string& key, const std::filesystem::path& folder) {
  auto words =
      options.optional<Command>(key, "the interpreter for a job's scripts, or a command as a list; by default python3");
  if (!words) return words;
  if (words->empty() || words->front().empty()) options.reject(key, fmt::format("\"{}\" must name a program", key));
  for (std::string& word : *words) {
    std::error_code no_path;
    if (&word == words->data() ? word.find('/') != std::string::npos
                               : !folder.empty() && is_regular_file(folder / word, no_path))
      word = folder / word;
  }
  return words;
}

}  // namespace

Resources read_resources(Options& config, const std::filesystem::path& folder) {
  Resources resources;
  resources.threads = config.get("threads", resources.threads,
                                 "how many threads a task or a script may use; a model's last bits depend on it",
                                 {.min = 1, .max = 1024});
  resources.python = read_command(config, "python", folder).value_or(resources.python);
  if (Options* environments = config.optional_section(
          "environments", "other interpreters by name, which a job can choose with its option environment"))
    for (const std::string& name : environments->keys())
      resources.environments[name] = read_command(*environments, name, folder).value_or(Command());
  return resources;
}

std::optional<Sandbox> read_sandbox(Options& policy, const std::filesystem::path& file, bool by_default) {
  const char* help = "runs scripts with no network, and with no files but their job's and its datasets";
  Sandbox sandbox;
  if (policy.is_mapping("sandbox")) {
    Options& entry = policy.section("sandbox", help);
    sandbox.read = entry.get("read", sandbox.read, "other files and folders that scripts may read");
    for (const std::filesystem::path& path : sandbox.read)
      if (!exists(path)) entry.reject("read", fmt::format("there is no {}", path.string()));
  } else if (!policy.get("sandbox", by_default, help)) {
    return std::nullopt;
  }
  sandbox.hidden = {absolute(file)};
  return sandbox;
}

void use_interpreter(Resources& resources, const std::string& interpreter) {
  if (interpreter.empty()) return;
  resources.python = {interpreter};
  resources.environments = {{"*", {interpreter}}};
}

}  // namespace muster
