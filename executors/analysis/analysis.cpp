#include "analysis.hpp"

#include <ranges>

#include <fmt/ranges.h>

#include <muster/scoring.hpp>
#include <muster/text.hpp>

#include "small_counts.hpp"

namespace muster::analysis {

Sites::Sites(Round& round, Findings& findings, std::optional<SecureAggregation> secure, const std::string& first_task,
             const std::string& split)
    : round_(round), findings_(findings), secure_(secure) {
  std::ranges::copy_if(split == "test" ? all_sites(round) : round.sites(), std::back_inserter(asked_),
                       [&](const std::string& site) { return !round.dataset_of(first_task, site).empty(); });
  if (const Names external = round.external_sites(); split != "test" && !external.empty())
    findings.note(fmt::format("The rows of {} are not in this analysis: an external site has no part in the split {}.",
                              list_names(external, 100), split));
  if (asked_.empty()) throw SitesDeclined("none of the job's sites has an executor for the task " + first_task);
}

Outcome Sites::broadcast(const std::string& task, Payload data, bool masked) {
  data.kind = PayloadKind::custom;
  data.meta["sites"] = fmt::to_string(fmt::join(asked_, " "));
  const auto members = std::views::keys(rows_);
  for (const Names present = all_sites(round_); const std::string& site : members)
    if (!std::ranges::binary_search(present, site)) throw RoundFailed(site + " has left in the middle of the analysis");
  Outcome outcome = round_.broadcast(
      {.name = task, .data = std::move(data), .accept = {.kinds = {PayloadKind::custom}}, .masked = masked},
      {.sites = rows_.empty() ? asked_ : Names(members.begin(), members.end())});
  if (!outcome.all_sat_out()) outcome.require_ok();
  return outcome;
}

void Sites::meet(const Outcome& first) {
  std::map<std::string, Names> refusers;
  for (const Result& result : first.sat_out)
    if (result.cause.starts_with(TaskDeclined::prefix))
      refusers[result.cause.substr(std::string_view(TaskDeclined::prefix).size())].push_back(result.site);
  // An estimate without some hospitals answers another question, so the analyst must choose it.
  Names refusals;
  for (const auto& [cause, sites] : refusers)
    refusals.push_back(
        fmt::format("{} refuse{} {}: {}", list_names(sites), sites.size() == 1 ? "s" : "", findings_.name(), cause));
  if (!refusals.empty()) throw SitesDeclined(fmt::to_string(fmt::join(refusals, ". ")));
  first.require_ok();
  for (const Result& result : first.sat_out) {
    findings_.fit["sites"][result.site] = {{"used", 0}, {"dropped", nullptr}};
    findings_.note(fmt::format("The rows of {} are not in this analysis: {}.", result.site, result.cause));
  }
  for (const Result& result : first.results) {
    rows_[result.site] = result.payload.samples;
    floor_ = std::max(floor_, static_cast<std::int64_t>(result.min_count));
    Json& own = findings_.fit["sites"][result.site] = {{"used", result.payload.samples}};
    for (const char* name : {"dropped", "excluded", "held_out"}) {
      const auto count = result.payload.metrics.find(name);
      const bool known = count != result.payload.metrics.end() && count->second >= 0 && count->second < 1e15;
      own[name] = known ? Json(static_cast<std::int64_t>(count->second)) : Json();
    }
  }
  findings_.fit["rows"] = rows();
  findings_.fit["min_count"] = floor_;
  if (rows() == 0) throw SitesDeclined(findings_.name() + " has no row with all of the values that it needs");
  if (is_small(rows(), floor_))
    throw SitesDeclined(findings_.name() + " has fewer rows in all than the highest min_count of its sites");
}

std::vector<Result> Sites::ask(const std::string& task, Payload data) {
  const bool masked = secure_ && release_of(task) == ReleaseKind::sum;
  Outcome outcome = broadcast(task, std::move(data), masked);
  if (rows_.empty()) meet(outcome);
  for (const auto& [site, rows] : rows_) {
    const auto own = std::ranges::find(outcome.results, site, &Result::site);
    if (own == outcome.results.end() || own->payload.samples != rows)
      throw RoundFailed("the rows of " + site + " have changed in the middle of the analysis");
  }
  if (!masked) return std::move(outcome.results);
  try {
    round_.unmask(outcome, rows_.size(), {});
  } catch (const RoundSkipped&) {
    // To skip the only round would complete the job with no result.
    throw SitesDeclined(
        findings_.name() +
        " has begun with other sites, and a second sum could reveal the difference; submit the job again");
  }
  outcome.results.resize(1);
  return std::move(outcome.results);
}

std::vector<Result> Sites::invite(const std::string& task, Payload data) {
  Outcome outcome = broadcast(task, std::move(data), false);
  for (const Result& result : outcome.sat_out)
    findings_.note(fmt::format("There are no estimates of {} alone: {}.", result.site, result.cause));
  return std::move(outcome.results);
}

std::int64_t Sites::rows() const {
  std::int64_t total = 0;
  for (const auto& [site, rows] : rows_) total += std::min(rows, std::int64_t{1} << 40U);
  return total;
}

Analysis::Analysis(Options& options, const std::string& type)
    : type_(type),
      name_(options.get("name", type, "the analysis's name; its files go into analyses/NAME")),
      split_(options.choice("split", {"train", "val", "test"}, "the rows that it reads")),
      secure_(SecureAggregation::read(options)),
      policy_(RoundPolicy::read(options)) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
  };
  if (name_.empty() || name_.size() > 64 || !std::ranges::all_of(name_, is_plain))
    options.reject("name",
                   "\"name\" is that of a folder, so it can have only letters, digits, - and _, and at most 64");
  if (policy_.skip_failed) options.reject("on_failed_round", "an analysis has one round, which cannot be skipped");
}

TaskTraits Analysis::task_traits(const std::string& task) const {
  const bool is_first = task == tasks().front();
  return {.release = release_of(task),
          .splits = {split_},
          .columns = is_first ? columns() : Names(),
          .by_site = task == task::site_estimate ? BySite::if_allowed
                     : shows_sites()             ? BySite::always
                                                 : BySite::no,
          .executor = "analysis"};
}

void Analysis::check(const JobInfo& job) const {
  check_data(job.data);
  if (secure_) secure_->check(job.min_sites);
}

void Analysis::run_round(Round& round) {
  Findings findings(name_);
  findings.fit = {{"format", 1},     {"type", type_},           {"name", name_},
                  {"split", split_}, {"masked", hides_sites()}, {"method", method()}};
  Sites sites(round, findings, secure_, tasks().front(), split_);
  if (secure_) secure_->check(sites.asked().size());
  if (secure_ && shows_sites())
    findings.warn("The result has figures by site, so secure_aggregation does not hide each site's sums here.");
  analyse(sites, round.context().job().data, findings);
  findings.publish(round, result_folder());
}

}  // namespace muster::analysis
