#pragma once

#include "forest.hpp"

namespace muster::boosting {

/// Writes a forest in XGBoost's JSON format, as all of its versions from 2.1 on read it.
struct ModelWriter {
  const Forest& forest;
  const Objective& objective;
  const DataSpec& data;

  /// What one tree adds to the three lists that grow with the trees, by the keys that parts() gives them.
  std::map<std::string, std::string> texts_of_tree(std::size_t index) const;
  /// The rest of the file, around those lists. With `stops_early`, it names the best round.
  std::vector<FilePart> parts(bool stops_early) const;
  std::string whole(bool stops_early) const;
};

/// inference.json, for `muster predict`.
std::string describe_inference(const Forest& forest, const Objective& objective, const DataSpec& data,
                               bool stopped_early);

}  // namespace muster::boosting
