#include "site/release/task_scope.hpp"

#include <muster/scorecard.hpp>
#include <muster/text.hpp>

namespace muster {

bool is_for_training(const std::string& task, const TaskTraits& asked) {
  if (asked.release == ReleaseKind::evaluation || task == masked_scorecard_task) return false;
  return (asked.release && is_model(*asked.release)) || asked.splits == std::vector<std::string>{"train"};
}

TaskScope::TaskScope(std::vector<std::string> patterns, Catalog& catalog) : patterns_(std::move(patterns)) {
  for (const std::string& pattern : patterns_) {
    std::set<ReleaseKind> usual = pattern == "*" ? std::set<ReleaseKind>() : catalog.usual_releases(pattern);
    if (usual.empty()) open_.push_back(pattern);
    kinds_.merge(usual);
  }
}

bool TaskScope::names(const std::string& task) const { return matches_any(patterns_, task); }

bool TaskScope::covers(ReleaseKind kind) const {
  // A site's own model is its answer to the same task as an update is.
  return kinds_.contains(kind) || (is_model(kind) && kinds_.contains(ReleaseKind::update));
}

bool TaskScope::allows(const std::string& task, ReleaseKind kind) const {
  return names(task) && (covers(kind) || matches_any(open_, task));
}

}  // namespace muster
