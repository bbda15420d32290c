#pragma once

#include <optional>

#include <muster/controller.hpp>
#include <muster/options.hpp>

namespace muster {

/// Who is asked in a round, and how many must answer by when: options for any controller to take.
class RoundRules {
 public:
  /// Reads `cohort`, `select`, `join_window`, `quorum`, `grace`, `result_window` and `max_load`.
  /// Under secure aggregation, the quorum is by default its threshold: stragglers are waited for, the round goes on
  /// without sites that are lost, and a site's error fails the attempt.
  explicit RoundRules(Options& options, const std::optional<SecureAggregation>& secure = {})
      : RoundRules(options, secure, true) {}

  /// Reads only `quorum`, `grace` and `result_window`, for a controller that uses ask_all alone.
  static RoundRules without_cohort(Options& options) { return {options, std::nullopt, false}; }

  /// Gives the task to this round's cohort. Throws RoundFailed, naming the sites, unless the quorum is met in time.
  /// A `masked` task is unmasked too. Throws SitesDeclined if every site sits the task out.
  Outcome ask_cohort(Round& round, Task task) const;
  /// The same for all sites that can run, or for those that `choose` picks from them, as for an evaluation. The quorum
  /// is at most their number. If all of them sit the task out, the outcome says so and has no result.
  using Choice = std::function<std::vector<std::string>(std::vector<std::string> sites)>;
  Outcome ask_all(Round& round, Task task, const Choice& choose = {}) const;
  /// What one task does otherwise than the options say. With `sites`, only those are asked, and by default all of them.
  struct Changes {
    std::vector<std::string> sites;
    std::optional<std::size_t> cohort;
    std::optional<std::size_t> quorum;
    std::optional<Duration> grace;
    std::optional<Duration> result_window;
  };
  RoundRules with(Changes changes) const;
  /// For an edge's own rounds, which must not wait for, or need, a site that the job's round can do without.
  void fit_to(const EdgeShare& share);
  /// The fewest results that a round can end with, in a job with this many sites.
  std::size_t least_results(std::size_t sites) const;
  std::size_t cohort_of(std::size_t sites) const { return std::min(cohort_.value_or(sites), sites); }
  /// Whether the cohort is all sites, in every round.
  bool asks_everyone() const { return !cohort_ && !max_load_; }

 private:
  RoundRules(Options& options, const std::optional<SecureAggregation>& secure, bool has_cohort);
  std::size_t quorum_of(std::size_t cohort) const;
  /// Waits until enough sites are under `max_load`, and returns those.
  std::vector<std::string> able_sites(Round& round) const;
  Outcome ask(Round& round, Task task, BroadcastOptions options) const;

  /// Empty for all of the round's sites.
  std::vector<std::string> only_;
  std::optional<std::size_t> cohort_;
  bool first_come_ = false;
  std::optional<Duration> join_window_;
  /// A count if above 0, and otherwise `percent_` of the cohort.
  std::size_t quorum_ = 0;
  double percent_ = 100;
  bool quorum_is_all_ = false;
  bool tolerates_errors_ = true;
  Duration grace_{};
  std::optional<Duration> result_window_;
  std::optional<double> max_load_;
};

}  // namespace muster
