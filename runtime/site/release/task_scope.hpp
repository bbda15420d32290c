#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/plugins/catalog.hpp"

namespace muster {

constexpr bool is_model(ReleaseKind kind) { return kind == ReleaseKind::update || kind == ReleaseKind::own_model; }

/// Whether no external site is ever to get the task.
bool is_for_training(const std::string& task, const TaskTraits& asked);

/// What a list of tasks in site.yml stands for. A job chooses the names of its tasks and the executors behind them, so
/// a name alone would protect nothing: a name that Muster knows also means every result of its usual kind.
class TaskScope {
 public:
  TaskScope(std::vector<std::string> patterns, Catalog& catalog);

  bool names(const std::string& task) const;
  /// Whether it has the usual name of a task with such results.
  bool covers(ReleaseKind kind) const;
  /// Whether it names the task, and lets it have such a result. A name that no component declares can have any.
  bool allows(const std::string& task, ReleaseKind kind) const;

 private:
  std::vector<std::string> patterns_;
  /// Those of the patterns that say nothing of a result's kind.
  std::vector<std::string> open_;
  std::set<ReleaseKind> kinds_;
};

}  // namespace muster
