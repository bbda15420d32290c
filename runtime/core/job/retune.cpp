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

bool changes_terms(const std::string& assignment) {
  const RetunedOption option = parse_retune(assignment);
  return option.of_controller ? !matches_any({"grace", "join_window", "result_window", "round_timeout"}, option.key)
                              : !matches_any({"epochs", "optimizer.lr"}, option.key);
}

void check_retunable(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments,
                     IfUnknown unknown) {
  for (const std::string& assignment : assignments) {
    const RetunedOption option = parse_retune(assignment);
    const auto usual = usually_retunable(option.of_controller ? ComponentKind::controller : ComponentKind::executor);
    if (std::ranges::count(usual, option.key) > 0) continue;
    const ComponentEntry& entry = option.entry_in(job);
    OptionTraits declared;
    const bool known = entry.try_build(catalog, &declared) != nullptr;
    if (known ? declared.retunable.contains(option.key) : unknown == IfUnknown::accept) continue;
    if (!known)
      throw InputError(
          fmt::format("a retune cannot set {}: the server does not have the plugin of {}, which would have "
                      "to allow it; list that plugin in server.yml",
                      option.path, entry.type()));
    throw InputError(fmt::format("a retune cannot set {}; of {}, it can set {}{}", option.path, entry.type(),
                                 declared.retunable.empty() ? "nothing" : "only ",
                                 fmt::join(declared.retunable, ", ")));
  }
}

void check_sites_suffice(const JobSpec& job, Catalog& catalog, std::span<const std::string> assignments,
                         std::size_t sites) {
  for (const std::string& assignment : assignments) {
    const RetunedOption option = parse_retune(assignment);
    OptionTraits declared;
    if (option.of_controller) option.entry_in(job).try_build(catalog, &declared);
    if (const std::size_t needed = declared.sites_needed[option.key]; needed > sites)
      throw InputError(
          fmt::format("a {} of {} cannot be met by the job's {}", option.key, needed, plural(sites, "site")));
  }
}

}  // namespace muster
