#include "core/job/retune.hpp"

#include <regex>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster {
namespace {

struct RetunedOption {
  std::string path;
  bool of_controller = false;
  std::size_t place = 0;
  /// Its dotted path within the component's entry.
  std::string key;

  /// The options of these names are retunable in every component that has them.
  std::vector<std::string> usual_keys() const {
    if (!of_controller) return {"epochs", "steps", "batch_size", "optimizer.lr"};
    return {"rounds", "cohort", "quorum", "grace", "join_window", "result_window", "round_timeout"};
  }

  const ComponentEntry& entry_in(const JobSpec& job) const {
    const auto& entries = of_controller ? job.server.actors : job.site.actors;
    if (place >= entries.size())
      throw InputError(fmt::format("a retune cannot set {}: the job has no such entry", path));
    return entries[place];
  }
};

RetunedOption parse_retune(const std::string& assignment) {
  static const std::regex form(R"((server\.controllers|site\.executors)\.(\d{1,9})\.(.+))");
  const std::string path = assignment.substr(0, std::min<std::size_t>(assignment.find('='), 200));
  std::smatch parts;
  // Sites decide by these keys what they take part in, and how their results are protected.
  if (!std::regex_match(path, parts, form) || assignment.find_first_of("{[:?\r\n") != std::string::npos ||
      matches_any({"type", "tasks*", "sites*", "dataset", "problem", "secure_aggregation*"}, parts[3].str()))
    throw InputError(
        fmt::format("a retune cannot set {}; it gives a single value to a retunable option of a controller "
                    "or an executor, as in server.controllers.0.rounds=20",
                    path));
  return {path, path.starts_with("server"), std::stoul(parts[2]), parts[3]};
}

}  // namespace

void check_retune_form(const std::string& assignment) { parse_retune(assignment); }

void check_retunable(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments,
                     IfUnknown unknown) {
  for (const std::string& assignment : assignments) {
    const RetunedOption option = parse_retune(assignment);
    std::vector<std::string> keys = option.usual_keys();
    if (std::ranges::count(keys, option.key) > 0) continue;
    const ComponentEntry& entry = option.entry_in(job);
    OptionTraits declared;
    const bool known = entry.try_build(catalog, &declared) != nullptr;
    if (known ? declared.retunable.contains(option.key) : unknown == IfUnknown::accept) continue;
    keys.insert(keys.end(), declared.retunable.begin(), declared.retunable.end());
    throw InputError(fmt::format("a retune cannot set {}; of {}{}, it can set only {}", option.path, entry.type(),
                                 known ? "" : ", whose plugin the server does not have", fmt::join(keys, ", ")));
  }
}

void check_sites_suffice(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments,
                         std::size_t sites) {
  for (const std::string& assignment : assignments) {
    const RetunedOption option = parse_retune(assignment);
    OptionTraits declared;
    if (option.of_controller) option.entry_in(job).try_build(catalog, &declared);
    if (const std::size_t needed = declared.sites_needed[option.key]; needed > sites)
      throw InputError(fmt::format("a {} of {} cannot be met by the job's {} site(s)", option.key, needed, sites));
  }
}

}  // namespace muster
