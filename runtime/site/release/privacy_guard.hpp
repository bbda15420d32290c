#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include <muster/record_privacy.hpp>

#include "core/job/component_host.hpp"
#include "site/release/peer_rules.hpp"
#include "site/release/task_scope.hpp"

namespace muster {

/// The parts of a site's policy under which a result must be protected, or else refused.
struct Demand {
  /// One of the job's datasets that has a budget. Empty if none has.
  std::string budgeted;
  /// The site imposes a filter that adds noise.
  bool noise = false;
  bool masks = false;
  /// Whether any of those budgets is for one record, and whether any is for the whole site.
  bool by_record = false;
  bool by_site = false;

  /// Of a job that reads these datasets, apart from any filter that the site imposes.
  static Demand of(const SitePolicy& policy, const std::vector<std::string>& datasets);
  /// Whether noise that hides single records is all the noise that it asks for.
  bool record_noise_suffices() const { return !noise && !by_site; }
  bool needs_noise() const { return noise || !budgeted.empty(); }
  bool any() const { return needs_noise() || masks; }
  /// Throws PolicyRefusal, saying that the strictest of them cannot cover `what`.
  [[noreturn]] void refuse(const std::string& what) const;
};

/// Decides what a task releases, which of the site's filters it passes, and whether the policy lets it leave. It goes
/// by the site's own components and the signed job. The checks throw PolicyRefusal.
class PrivacyGuard {
 public:
  using Chain = std::vector<ComponentHost::Built>;

  PrivacyGuard(const SitePolicy& policy, const JobSpec& job, const ComponentHost& host, const std::string& site);

  /// Refuses, before round 1, a job whose declared datasets or results would be refused later.
  void check_job() const;
  /// The part of that which needs no component of the site built.
  static void check_terms(const JobTerms& terms, const std::string& site, const Demand& demand);

  /// Saved state that was made from these datasets is in use, which is as good as reading them.
  void count_as_read(const std::set<std::string>& datasets);
  /// These two are safe from any thread.
  std::vector<std::string> datasets() const;
  Demand demand() const;
  /// The policy, as it holds for points, lines of the log and free-form entries. A budget for one record keeps them
  /// back.
  const SitePolicy& sharing() const { return demand().by_record ? silent_ : policy_; }
  /// What the task's executor says of its own noise.
  ProtectsRecords::Cover cover(const std::string& task) const;
  /// Whether the job has the site send a model with no noise at all. `reports` says whether its code has reported any.
  bool has_bare_updates(bool reports) const;
  /// Whether the task's metrics would have no noise, and a budget for one record forbids that.
  bool keeps_metrics(const std::string& task) const;

  /// What the task's executor, or else its controller, says that it releases.
  std::optional<ReleaseKind> expected(const TaskInfo& task) const;
  /// Whether the task asks for figures of this site alone, which the job can do without and the policy keeps back.
  bool keeps_own_figures(const TaskInfo& task) const;
  /// Whether the task is only for training, and the site is external.
  bool is_barred(const TaskInfo& task) const;
  /// What the payload is has the last word over what was declared, so that no declaration weakens its protection.
  ReleaseKind release_of(const Payload& result, const TaskInfo& task) const;
  /// Refuses a task whose name the policy allows for another kind of result, and a kind that one of the job's datasets
  /// does not allow.
  void check_release(const std::string& task, ReleaseKind kind) const;
  /// The job's filters by the task's name, and the site's also by what the task releases, if that is known.
  Chain filters(FilterPoint point, const std::string& task, std::optional<ReleaseKind> kind) const;
  /// The one of them that adds the most noise, or null. What the others do to its output costs nothing more.
  static const ComponentHost::Built* noise_in(const Chain& chain);

  /// Takes out of a result that has passed `chain` what may not leave with the rest. Returns the filters' noise to
  /// charge. `covered` says whether the executor has added noise that hides each record.
  std::optional<GaussianNoise> screen(Payload& result, ReleaseKind kind, const TaskInfo& task, const Chain& chain,
                                      bool covered) const;
  /// Refuses a result that the policy wants masked, if the task's controller does not mask. Which controller a task
  /// names is the server's word, so this holds for a result from the cache too.
  void require_masks(ReleaseKind kind, const std::string& task, int controller) const;

  const PeerRules& peers() const { return peers_; }

 private:
  void check_task(const TaskInfo& task) const;
  /// A slip in `sites` or `tasks` must not switch one of the site's own filters off.
  void check_own_filters() const;
  /// For tensors that are no model, which a filter for updates would let pass unchanged. `described` says whether a
  /// trait declares what they are.
  void screen_other_tensors(const std::string& task, ReleaseKind kind, bool described) const;

  const SitePolicy& policy_;
  SitePolicy silent_;
  const JobTerms& terms_;
  const ComponentHost& host_;
  const std::string site_;
  const TaskScope allowed_;
  /// Of the site's own filters.
  std::map<const ComponentEntry*, TaskScope> scopes_;
  bool imposes_noise_ = false;
  const PeerRules peers_;

  mutable std::mutex mutex_;
  std::set<std::string> behind_state_;
};

}  // namespace muster
