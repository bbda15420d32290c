#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

namespace muster::fuzz {

/// One of Muster's own parsers. It may throw Error for an input, and do nothing else that is wrong.
struct Target {
  std::function<void(const std::string& input)> parse;
  /// Sound inputs to start from.
  std::vector<std::string> seeds;
};

const std::map<std::string, Target>& targets();

}  // namespace muster::fuzz
