#pragma once

// What the two halves of boosting share. Every answer of a site is a sum, a union or a maximum over its rows, so the
// model does not depend on which site has which.
//
//   boost.describe    the columns, and sums of the labels
//   boost.values      each feature's count of values, and the values themselves if there are few
//   boost.ranks       how many values lie below each of some probes
//   boost.histograms  for some nodes of the growing trees, gradients and hessians by feature and bin
//   boost.evaluate    with those trees added, sums for the metrics, and the size of the largest gradient and hessian
//
// At the end, boost.evaluate also comes with a whole model.json, for a scorecard. With `baselines`, boost.baseline has
// a site grow and score a model of its own, and boost.baseline.model asks for that.
//
// Until then, the last two carry only the growing trees. A site that has lost its margins answers "behind", and gets
// all again.

#include <cstring>
#include <string>
#include <vector>

#include <muster/plugin.hpp>

namespace muster::boosting {

using Names = std::vector<std::string>;

inline constexpr const char* baseline_task = "boost.baseline";
inline constexpr const char* baseline_model_task = "boost.baseline.model";
/// The name of a tensor that holds that file.
inline constexpr const char* model_file = "model.json";

ReleaseKind release_of(const std::string& task);

struct Node {
  /// Its right child follows its left one. A leaf has -1.
  std::int32_t left = -1;
  std::int32_t feature = 0;
  /// The last bin that goes left.
  std::int32_t bin = 0;
  std::int32_t missing_left = 0;
  /// What it adds to the margin as a leaf, with the rate applied.
  float value = 0;
  float gain = 0;
  float hessian = 0;
};
using Tree = std::vector<Node>;

/// Sums of gradients and hessians, in fixed point.
struct Sums {
  std::int64_t gradient = 0;
  std::int64_t hessian = 0;

  Sums operator+(const Sums& other) const { return {gradient + other.gradient, hessian + other.hessian}; }
  Sums operator-(const Sums& other) const { return {gradient - other.gradient, hessian - other.hessian}; }
  bool operator==(const Sums&) const = default;
};

/// For each feature, the upper edge of each bin. A value goes into the first bin whose edge is above it.
using Edges = std::vector<std::vector<float>>;

/// Where each feature begins in a histogram, and at the end its size. A feature's last slot is for missing values.
std::vector<std::uint32_t> slots_of(const Edges& edges);

/// The features of these columns: a number is one, and a categorical column has "COLUMN=CATEGORY" for each.
Names features_of(const Names& columns, const DataSpec& data);
/// Whether the columns are a LIBSVM file's, where one that is absent is only missing.
inline bool are_numbered(const Names& columns) { return !columns.empty() && columns.front() == "#0"; }

/// The flag in a result's meta that says that a site has kept this part back, for having fewer rows than its floor.
inline std::string too_few_in(const std::string& part) { return "too few in " + part; }

/// Throws Error unless every node's children, feature and bin exist.
void check_tree(const Tree& tree, const Edges& edges);

/// Lists of plain values, as the tensors `name` and `name`/ends.
template <class List>
void pack(Payload& payload, const std::string& name, const std::vector<List>& lists) {
  std::string bytes;
  std::vector<std::int64_t> ends;
  ends.reserve(lists.size());
  for (const List& list : lists)
    ends.push_back(std::ssize(bytes.append(reinterpret_cast<const char*>(list.data()), list.size() * sizeof(list[0]))));
  payload.tensors.emplace_back(name, DType::u8, Shape{std::ssize(bytes)}, Bytes::copy_of(bytes));
  payload.tensors.push_back(Tensor::of(name + "/ends", ends));
}

/// Throws Error if they are absent or malformed.
template <class List>
std::vector<List> unpack(const Payload& payload, const std::string& name) {
  const std::string_view bytes = payload.at(name).bytes().text();
  std::vector<List> lists;
  std::int64_t first = 0;
  for (const std::int64_t end : payload.at(name + "/ends").values<std::int64_t>()) {
    if (end < first || end > std::ssize(bytes) || (end - first) % sizeof(typename List::value_type) != 0)
      throw Error("tensor \"" + name + "\" is malformed");
    List& list = lists.emplace_back();
    list.resize((end - first) / sizeof(typename List::value_type));
    if (!list.empty()) std::memcpy(list.data(), &bytes[first], end - first);
    first = end;
  }
  return lists;
}

void add_controller(Registry& registry);
void add_executor(Registry& registry);
void add_model(Registry& registry);

}  // namespace muster::boosting
