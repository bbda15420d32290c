#pragma once

#include <optional>
#include <set>
#include <string>

#include "core/tensor/durable_state.hpp"
#include "site/release/privacy_guard.hpp"

namespace muster {

/// Keeps a site's saved state tied to the data that it was made from. State outlives retunes and clones, which can give
/// it to other components under another policy, so each entry is marked with its datasets and its protection.
class StateMarks {
 public:
  /// How the signed job came about, for completing the marks of state that release 1 saved.
  struct History {
    std::string job;
    /// Its `--set` assignments, which begin with those of the jobs that it was cloned from.
    std::vector<std::string> overrides;
    /// The jobs that it goes on from, latest first.
    std::vector<std::string> earlier_jobs;
  };

  StateMarks(const SitePolicy& policy, const JobSpec& job, PrivacyGuard& guard, History history, std::string site)
      : policy_(policy), job_(job), guard_(guard), history_(std::move(history)), site_(std::move(site)) {}

  /// Counts the state's datasets as read, and drops the entries that were made under less than the policy now demands.
  /// For a task whose noise must hide each record, it also drops those that were made from rows without such noise.
  /// Returns whether it dropped any. Throws PolicyRefusal.
  bool open(DurableState& state, bool hides_records);
  /// Drops an entry that joins results after their filters, if it was made on another way out. Returns whether it did.
  bool drop_if_made_otherwise(DurableState& state, const std::string& key, const std::string& way_out) const;
  /// Drops the local layers that a clone no longer holds back in this update, or they would end up in the site's copy
  /// of a model that was scored without them. Returns whether it did.
  bool drop_unused_layers(DurableState& state, const Payload& update) const;
  /// Marks the entries that the task has saved.
  void stamp(DurableState& state, const std::string& way_out, bool hides_records) const;

  /// Marks state that release 1 saved for `job`, as far as the agent can without the signed job.
  static void upgrade(DurableState& state, const std::string& job, const std::set<std::string>& named,
                      const SitePolicy& policy);

 private:
  /// The datasets that an entry from release 1 can have been made from.
  std::set<std::string> datasets_of_upgraded(const proto::StateMark& mark);

  const SitePolicy& policy_;
  const JobSpec& job_;
  PrivacyGuard& guard_;
  const History history_;
  const std::string site_;
  /// Those that the job has named, or any that it was cloned from. Worked out on first use.
  std::optional<std::set<std::string>> ever_named_;
};

}  // namespace muster
