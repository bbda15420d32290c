#include "core/plugins/code_policy.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {

CodePolicy CodePolicy::read(Options& file, Options& policy) {
  CodePolicy read{.plugins = file.get<std::vector<std::filesystem::path>>("plugins", {}, "plugins, or folders of them"),
                  .job_code = policy.get<std::vector<std::string>>("job_code", {"deny"},
                                                                   "deny, allow, or a list of approved digests")};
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
  if (code.files.empty() ||
      std::ranges::any_of(job_code, [&](const std::string& word) { return word == "allow" || word == code.digest; }))
    return "";
  return fmt::format("it carries code ({}); approve digest {} under policy.job_code in {}", list_names(code.files, 3),
                     code.digest, file);
}

void CodePolicy::load_plugins(Catalog& catalog) const {
  for (const std::filesystem::path& path : plugins) catalog.load(path);
}

void load_job_plugins(Catalog& catalog, const std::filesystem::path& job_folder) {
  if (std::filesystem::is_directory(job_folder / "plugins")) catalog.load(job_folder / "plugins");
}

}  // namespace muster
