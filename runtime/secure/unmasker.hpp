#pragma once

#include "secure/protocol.hpp"

namespace muster::secure {

/// Hands a step to these sites, and returns how it ended, with the results in order of site.
using Ask = std::function<Outcome(Task task, const std::vector<std::string>& sites)>;

struct Sum {
  /// In order.
  std::vector<std::string> survivors;
  std::vector<Tensor> tensors;
};

/// The server's half: leads the sites whose results hold adverts through the four steps. Throws RoundFailed if too few
/// remain, and RoundSkipped if they are bound to another list.
Sum unmask(const std::vector<Result>& advertised, const SecureAggregation& terms, const Ask& ask);

}  // namespace muster::secure
