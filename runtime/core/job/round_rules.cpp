#include <cmath>
#include <random>
#include <ranges>
#include <set>

#include <fmt/format.h>

#include <muster/round_rules.hpp>
#include <muster/text.hpp>

#include "core/job/option_value.hpp"

namespace muster {

RoundPolicy RoundPolicy::read(Options& options) {
  RoundPolicy policy;
  policy.round_timeout =
      options.optional<Duration>("round_timeout", "fails an attempt at a round that takes longer", at_least(1));
  policy.skip_failed =
      options.choice("on_failed_round", {"retry", "skip"},
                     "what follows a failed attempt; skip uses up the round, and keeps the model") == "skip";
  policy.max_failed_rounds = options.get("max_failed_rounds", policy.max_failed_rounds,
                                         "failed attempts in a row that fail the job", at_least(1));
  policy.retry_delay = options.optional<Duration>(
      "retry_delay", "the wait after a failed attempt, which then triples; by default 10s, and none in a simulation");
  policy.wait_for_sites = options.get("wait_for_sites", policy.wait_for_sites,
                                      "how long lost sites may hold up a round before the job fails");
  Options& checkpoints = options.section("checkpoints", "the earlier models that are kept");
  policy.checkpoint_every =
      checkpoints.get("every", policy.checkpoint_every, "keeps the rounds that are a multiple of this", at_least(1));
  policy.checkpoint_keep =
      checkpoints.get("keep", policy.checkpoint_keep,
                      "how many of those rounds' models are kept; the last model is always kept", at_least(1));
  return policy;
}

RoundRules::RoundRules(Options& options, const std::optional<SecureAggregation>& secure, bool has_cohort) {
  if (has_cohort) {
    cohort_ = options.optional<std::size_t>("cohort", "sites in a round; by default, all", at_least(1));
    first_come_ = options.choice("select", {"random", "first_come"},
                                 "how a cohort is chosen: by the seed, or by who asks first") == "first_come";
    join_window_ =
        options.optional<Duration>("join_window", "for first_come, how long sites can be admitted", at_least(1));
  }
  grace_ = options.get("grace", secure ? std::chrono::hours(24) : Duration(0),
                       "how long to wait for stragglers once the quorum is met");
  result_window_ = options.optional<Duration>("result_window", "how long to wait for a task's results", at_least(1));
  if (has_cohort)
    max_load_ =
        options.optional<double>("max_load", "sites with a higher load average per core sit the round out", above(0));
  const char* help = "results needed: all, a count, or a percentage of the cohort such as 80%";
  // A default that is read with get() is written into the job, and would then pass for the user's own.
  const auto given =
      secure ? options.optional<std::string>("quorum", help) : options.get<std::string>("quorum", "all", help);
  const std::string quorum = given ? *given : std::to_string(secure.value_or(SecureAggregation()).threshold);
  tolerates_errors_ = given.has_value();
  try {
    if (quorum.ends_with('%'))
      percent_ = std::get<double>(parse_option_value({.type = OptionType::number, .range = {0, 100, true}},
                                                     quorum.substr(0, quorum.find_last_not_of("% ") + 1)));
    else if (quorum != "all")
      quorum_ = std::get<std::int64_t>(parse_option_value({.type = OptionType::integer, .range = at_least(1)}, quorum));
  } catch (const InputError&) {
    options.reject("quorum",
                   fmt::format("\"quorum\" must be all, a count, or a percentage such as 80%, not \"{}\"", quorum));
  }
  quorum_is_all_ = quorum == "all";
  options.needs_sites("quorum", quorum_);
  // More sites than the threshold allows in one sum take turns.
  if (secure && !cohort_) cohort_ = std::min((2 * secure->threshold) - 1, SecureAggregation::max_sites);
  if (cohort_ && quorum_ > *cohort_)
    options.reject("quorum", fmt::format("a quorum of {} cannot be met by a cohort of {}", quorum_, *cohort_));
  if (join_window_ && !first_come_) options.reject("join_window", "\"join_window\" needs \"select: first_come\"");
}

RoundRules RoundRules::with(Changes changes) const {
  RoundRules rules = *this;
  if (!changes.sites.empty()) rules.cohort_ = changes.sites.size();
  if (changes.cohort) rules.cohort_ = changes.cohort;
  if (!changes.sites.empty() || changes.cohort) rules.quorum_ = std::min(quorum_, rules.cohort_.value_or(0));
  if (changes.quorum) {
    rules.quorum_ = *changes.quorum;
    rules.tolerates_errors_ = true;
  }
  rules.grace_ = changes.grace.value_or(grace_);
  if (changes.result_window) rules.result_window_ = changes.result_window;
  rules.only_ = std::move(changes.sites);
  return rules;
}

void RoundRules::fit_to(const EdgeShare& share) {
  if (!share.needs_all && quorum_is_all_) {
    // Each site is waited for until it is lost or has failed.
    quorum_ = 1;
    grace_ = std::chrono::days(365);
  } else if (quorum_ > share.sites) {
    quorum_ = 0;
  }
}

std::size_t RoundRules::quorum_of(std::size_t cohort) const {
  // The margin keeps a product such as 7.000000000000001 from being rounded up to 8.
  return quorum_ > 0
             ? quorum_
             : std::max<std::size_t>(
                   1, static_cast<std::size_t>(std::ceil((percent_ * static_cast<double>(cohort) / 100) - 1e-9)));
}

std::vector<std::string> RoundRules::able_sites(Round& round) const {
  const std::vector<std::string>& sites = only_.empty() ? round.sites() : only_;
  if (!max_load_) return sites;
  for (Duration wait(250);; wait = std::min<Duration>(wait * 2, std::chrono::seconds(10))) {
    std::vector<std::string> able;
    std::vector<std::string> overloaded;
    for (const std::string& site : sites) (round.load(site) > *max_load_ ? overloaded : able).push_back(site);
    if (overloaded.empty() || (able.size() > overloaded.size() && able.size() >= quorum_)) return able;
    round.wait(wait, fmt::format("waiting for the load at {} to fall to {}", list_names(overloaded), *max_load_));
  }
}

Outcome RoundRules::ask(Round& round, Task task, BroadcastOptions options) const {
  options.grace = grace_;
  options.timeout = result_window_;
  options.tolerates_errors = tolerates_errors_;
  const bool masked = task.masked;
  const std::size_t least = options.min_responses.value_or(0);
  Outcome outcome = round.broadcast(std::move(task), std::move(options));
  if (outcome.all_sat_out()) return outcome;
  outcome.require_ok();
  if (masked) round.unmask(outcome, std::min(least, outcome.results.size()), result_window_);
  return outcome;
}

Outcome RoundRules::ask_all(Round& round, Task task, const Choice& choose) const {
  std::vector<std::string> able = able_sites(round);
  BroadcastOptions options{.sites = choose ? choose(able) : able};
  const std::size_t quorum = std::min(quorum_of(able.size()), able.size());
  options.min_responses = std::min(quorum, options.sites.size());
  // As many of those asked may fail as the quorum allows of all, so more are asked.
  const std::size_t wanted = *options.min_responses + (able.size() - quorum);
  if (options.sites.size() < wanted) {
    std::erase_if(able, [chosen = std::set(options.sites.begin(), options.sites.end())](const std::string& site) {
      return chosen.contains(site);
    });
    // The same ones in every round, so that scores can be compared.
    std::ranges::sort(able, {}, [](const std::string& site) { return std::hash<std::string>()(site); });
    std::ranges::copy(std::views::take(able, static_cast<std::ptrdiff_t>(wanted - options.sites.size())),
                      std::back_inserter(options.sites));
  }
  return ask(round, std::move(task), std::move(options));
}

std::size_t RoundRules::least_results(std::size_t sites) const {
  const std::size_t able = max_load_ ? (sites / 2) + 1 : sites;
  return quorum_of(std::min(cohort_.value_or(able), able));
}

Outcome RoundRules::ask_cohort(Round& round, Task task) const {
  std::vector<std::string> able = able_sites(round);
  for (;;) {
    BroadcastOptions options{.sites = able, .join_window = join_window_};
    const std::size_t size = cohort_of(able.size());
    options.min_responses = quorum_of(size);
    if (first_come_) {
      options.first_come = size;
    } else if (size < able.size()) {
      // The attempt counts failures alone, so a restart or a pause draws the same cohort.
      Context& context = round.context();
      std::ranges::shuffle(options.sites,
                           std::mt19937_64(context.seed(fmt::format("cohort {}", context.task().attempt))));
      options.sites.resize(size);
    }
    Outcome outcome = size < able.size() ? ask(round, task, std::move(options))
                                         : ask(round, std::exchange(task, {}), std::move(options));
    if (outcome.ok() || outcome.sat_out.size() == able.size()) {
      outcome.require_ok();
      return outcome;
    }
    // The whole cohort sat out, so another is drawn from the rest.
    for (const Result& declined : outcome.sat_out) std::erase(able, declined.site);
  }
}

}  // namespace muster
