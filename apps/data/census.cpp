#include "data/census.hpp"

#include <set>

namespace muster::cli {
namespace {

/// Opens every split, and throws one Error with the faults of all.
void gather_faults(Dataset& dataset, const DataSpec& data) {
  std::string faults;
  for (const std::string& name : dataset.splits()) {
    try {
      dataset.open(name, data);
    } catch (const DataError& fault) {
      // The splits of a holdout share a file.
      if (faults.find(fault.detail()) == std::string::npos) faults.append(faults.empty() ? "" : "\n") += fault.detail();
    }
  }
  if (!faults.empty()) throw Error(faults);
}

}  // namespace

Census::Census(Dataset& dataset, const DataSpec& data)
    : names(data.multilabel() ? std::vector<std::string>() : data.classes) {
  std::map<std::string, std::int64_t> places;
  for (const std::string& name : names) places.emplace(name, std::ssize(places));
  if (data.summarize) gather_faults(dataset, data);
  for (const std::string& name : dataset.splits()) {
    const Split& split = dataset.open(name, data);
    Part& part = parts.emplace_back(name, &split, split.classes());
    const std::vector<std::string> own = split.class_names();
    std::map<std::int64_t, std::int64_t> renumbered;
    for (const std::int64_t label : std::set(part.classes.begin(), part.classes.end())) {
      const std::string shown =
          label < 0 ? "(ignored)" : (label < std::ssize(own) ? own[label] : std::to_string(label));
      if (places.emplace(shown, std::ssize(names)).second) names.push_back(shown);
      renumbered[label] = places[shown];
    }
    for (std::int64_t& label : part.classes) label = renumbered[label];
  }
}

Row Census::header(Row start) const {
  start.emplace_back("SAMPLES");
  start.insert(start.end(), names.begin(), names.end());
  return start;
}

Row Census::count(Row start, const Part& part, const Rows& rows) const {
  std::vector<std::size_t> counts(names.size());
  for (const std::int64_t row : rows)
    if (!part.classes.empty()) ++counts[part.classes[row]];
  start.push_back(std::to_string(rows.size()));
  for (const std::size_t count : counts)
    start.push_back(part.classes.empty() && !rows.empty() ? "-" : std::to_string(count));
  return start;
}

}  // namespace muster::cli
