#pragma once

#include "broker/task_broker.hpp"
#include "client/channel.hpp"
#include "core/job/component_host.hpp"

namespace muster {

/// One message that answers for these arrivals, with the first one's tensors and files.
Answer as_it_came(std::span<const Arrival> arrivals);

/// Turns the results of one task into their mean by sample count, with the aggregator that is declared for that.
class PartialSum {
 public:
  PartialSum();

  /// Whether the server would accept it as an update. One that it would not goes up alone, to be refused there.
  static bool fits(const Arrival& arrival);
  /// One message for each set of withheld tensors. Each site's own head goes with it.
  std::vector<Answer> sum(std::vector<Arrival> arrivals);

 private:
  Answer mean_of(const std::vector<Arrival>& arrivals);

  Catalog catalog_;
  ComponentHost run_;
  std::shared_ptr<Component> average_;
};

}  // namespace muster
