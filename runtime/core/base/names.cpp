// The spellings of the public enumerations, as they appear in logs, messages and result folders.

#include <array>

#include <muster/controller.hpp>

namespace muster {

std::string_view to_string(PayloadKind kind) {
  constexpr std::array names{"weights", "weight_diff", "metrics", "custom", "sparse_diff"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view describe(ReleaseKind kind) {
  constexpr std::array names{"an update", "the site's own model", "sums of the site's data",
                             "a summary of the site's data", "an evaluation"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view to_string(Status status) {
  constexpr std::array names{"ok",
                             "bad_task_data",
                             "missing_peer_context",
                             "bad_peer_context",
                             "run_mismatch",
                             "task_unknown",
                             "task_data_filter_error",
                             "execution_exception",
                             "execution_result_error",
                             "task_aborted",
                             "task_result_filter_error",
                             "refused",
                             "sat_out"};
  return names.at(static_cast<std::size_t>(status));
}

std::string_view to_string(Event event) {
  constexpr std::array names{"about_to_start_run",
                             "start_run",
                             "about_to_end_run",
                             "end_run",
                             "before_task_data_filter",
                             "after_task_data_filter",
                             "before_task_result_filter",
                             "after_task_result_filter",
                             "fatal_task_error",
                             "fatal_system_error",
                             "before_task_execution",
                             "after_task_execution",
                             "before_send_task_result",
                             "after_send_task_result",
                             "abort_task",
                             "round_start",
                             "round_end",
                             "before_aggregation",
                             "after_aggregation",
                             "site_joined",
                             "site_lost",
                             "job_refused"};
  return names.at(static_cast<std::size_t>(event));
}

std::string_view to_string(ComponentKind kind) {
  constexpr std::array names{"controller", "aggregator", "executor",       "filter",
                             "handler",    "model",      "dataset format", "component"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view to_string(Ending ending) {
  constexpr std::array names{"completed", "enough_responses", "too_few_responses", "timed_out", "cancelled"};
  return names.at(static_cast<std::size_t>(ending));
}

}  // namespace muster
