#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include <muster/error.hpp>
#include <muster/tensor.hpp>

namespace muster {

using Value = std::variant<bool, std::int64_t, double, std::string>;
using Metadata = std::map<std::string, Value, std::less<>>;
using Metrics = std::map<std::string, double, std::less<>>;

std::string to_string(const Value& value);

/// The entry `key`. Throws Error if it is absent or of another type.
template <class T>
const T& get(const Metadata& metadata, std::string_view key) {
  const auto entry = metadata.find(key);
  if (entry == metadata.end()) throw Error("the entry \"" + std::string(key) + "\" is missing");
  if (const T* value = std::get_if<T>(&entry->second)) return *value;
  throw Error("the entry \"" + std::string(key) + "\" has another type than expected");
}

enum class PayloadKind {
  weights,
  /// Floating tensors hold the change from the task's model. Integer and bool tensors hold their new values.
  weight_diff,
  metrics,
  custom,
  /// A `weight_diff` in which some tensors hold only the rows that changed; see add_rows in update.hpp. Only a result
  /// can be one, and it reaches the server's components as the `weight_diff` that it stands for.
  sparse_diff,
};
std::string_view to_string(PayloadKind kind);

/// What a task or a result carries. Find tensors by name: they may arrive in another order than they were sent.
struct Payload {
  PayloadKind kind = PayloadKind::weights;
  std::vector<Tensor> tensors;
  /// How many samples stand behind a result. Unless it has a `weight`, that is its weight in an average.
  std::int64_t samples = 1;
  /// Means over those samples.
  Metrics metrics;
  Metadata meta;
  /// Set on a task, they return with its result, whatever the site's components do.
  Metadata cookies;
  /// The model's tensors that this result leaves out on purpose.
  std::vector<std::string> withheld;
  /// The sum of the samples' weights, if they have any.
  std::optional<double> weight;
  /// In a `sparse_diff`, by a tensor's name: which of the model's rows it holds, in rising order.
  std::map<std::string, std::vector<std::int64_t>> rows;

  double weight_in_mean() const { return weight.value_or(static_cast<double>(samples)); }

  /// Null if there is no such tensor. This is a linear search: use by_name to look up many.
  const Tensor* find(std::string_view name) const;
  /// Throws Error if there is no such tensor.
  const Tensor& at(std::string_view name) const;
  /// An index that is valid until `tensors` changes.
  std::map<std::string_view, const Tensor*> by_name() const;
};

/// Begins the name of a tensor that travels with the model's tensor of the rest of that name: its control variate.
inline constexpr std::string_view control_prefix = "control/";

/// How a task ended at a site. All but `ok` come with a cause and without tensors.
enum class Status {
  ok,
  bad_task_data,
  missing_peer_context,
  bad_peer_context,
  run_mismatch,
  task_unknown,
  task_data_filter_error,
  execution_exception,
  execution_result_error,
  task_aborted,
  task_result_filter_error,
  /// Given by the server: the result's contents are not what the controller accepts.
  refused,
  /// The site's policy keeps it out of this task, as when it has too few rows. That is no failure.
  sat_out,
};
std::string_view to_string(Status status);

}  // namespace muster
