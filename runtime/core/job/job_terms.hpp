#pragma once

#include <algorithm>

#include <muster/controller.hpp>

#include "core/tensor/compression.hpp"

namespace muster {

/// What a signed job says of how its data travel and are protected. The server and the sites each read it for
/// themselves.
struct JobTerms {
  std::optional<Compression> task_data;
  std::optional<Compression> results;
  struct ControllerTerms {
    std::string type;
    std::optional<SecureAggregation> secure;
    /// By name. Empty if the controller cannot be built on this machine.
    std::map<std::string, TaskTraits> tasks;
    /// Built only to be asked. Null if it cannot be.
    std::shared_ptr<const Controller> built;

    /// The most times that it gives one site the task.
    std::int64_t times(const std::string& task) const;
    /// Whether it hands out no other task than `tasks`.
    bool tasks_are_known() const { return !tasks.empty() && !built->has_other_tasks(); }
    bool reads_columns() const {
      return std::ranges::any_of(tasks, [](const auto& task) { return !task.second.columns.empty(); });
    }
  };
  std::vector<ControllerTerms> controllers;

  struct Helper {
    HelperTask task;
    /// The one site that is asked. Empty for all.
    std::string site;
  };
  std::vector<Helper> helpers;

  /// The columns that the controllers' tasks name, each once.
  std::vector<std::string> columns() const;
  /// What the task's controller has declared that it asks for.
  std::optional<ReleaseKind> asked_for(const TaskInfo& task) const;
  /// Whether that is a site's own model, which it sends only if its policy says so.
  bool asks_for_optional_model(const TaskInfo& task) const;
  /// Throws Error if there is no such controller in a job that aggregates securely at all.
  std::optional<SecureAggregation> secure_for(int controller) const;
};

}  // namespace muster
