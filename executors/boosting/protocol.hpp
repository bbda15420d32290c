#pragma once

// What the two halves of boosting share. Every answer of a site is a sum, a union or a maximum over its rows, so the
// model does not depend on which site has which.
//
//   boost.describe    the names of the columns
//   boost.labels      sums of the labels
//   boost.gaps        which features the site has no values of, or too few
//   boost.ranks       how many values lie below each of some probes
//   boost.histograms  for some nodes of the growing trees, gradients and hessians by feature and bin
//   boost.evaluate    with those trees added, sums for the metrics, and the size of the largest gradient and hessian
//
// Masks hide the answers to boost.labels, boost.ranks and boost.histograms.
//
// At the end, boost.evaluate also comes with a whole model.json, for a scorecard. With `baselines`, boost.baseline has
// a site grow and score a model of its own, and boost.baseline.model asks for that.
//
// Until then, boost.histograms and boost.evaluate carry only the growing trees. A site that has lost its margins
// answers "behind", and gets all again.

#include <cstring>
#include <string>
#include <vector>

#include <muster/plugin.hpp>

#include "trees/tree.hpp"

namespace muster::boosting {

using Names = std::vector<std::string>;

inline constexpr const char* baseline_task = "boost.baseline";
inline constexpr const char* baseline_model_task = "boost.baseline.model";
/// The name of a tensor that holds that file.
inline constexpr const char* model_file = "model.json";

ReleaseKind release_of(const std::string& task);

/// One request of the search for the bins' edges cuts each range of values into at most so many.
inline constexpr std::size_t most_ways = 16;

/// The features of these columns: a number is one, and a categorical column has "COLUMN=CATEGORY" for each.
Names features_of(const Names& columns, const DataSpec& data);
/// Whether the columns are a LIBSVM file's, where one that is absent is only missing.
inline bool are_numbered(const Names& columns) { return !columns.empty() && columns.front() == "#0"; }

/// The flag in a result's meta that says that a site has kept this part back, for having fewer rows than its floor.
inline std::string too_few_in(const std::string& part) { return "too few in " + part; }

/// Throws Error unless every node's children, feature and bin exist, and each node but the first has one parent.
void check_tree(const Tree& tree, const Edges& edges);

/// Plain values as a tensor of bytes, and back.
template <class Value>
Tensor as_bytes(const std::string& name, const std::vector<Value>& values) {
  const std::string_view bytes(reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Value));
  return {name, DType::u8, {std::ssize(bytes)}, Bytes::copy_of(bytes)};
}
template <class List>
List from_bytes(std::string_view bytes) {
  if (bytes.size() % sizeof(typename List::value_type) != 0) throw Error("a list of boosting's is malformed");
  List list;
  list.resize(bytes.size() / sizeof(typename List::value_type));
  if (!list.empty()) std::memcpy(list.data(), bytes.data(), bytes.size());
  return list;
}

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
    if (end < first || end > std::ssize(bytes)) throw Error("tensor \"" + name + "\" is malformed");
    lists.push_back(from_bytes<List>(bytes.substr(first, end - first)));
    first = end;
  }
  return lists;
}

void add_controller(Registry& registry);
void add_executor(Registry& registry);
void add_model(Registry& registry);

}  // namespace muster::boosting
