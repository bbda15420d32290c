#pragma once

#include "protocols/server_protocol.hpp"

namespace muster {

/// Stands in for secure aggregation in a ControllerKit. A controller sees what it would see under masks: results with
/// no tensors, and after Round::unmask their mean or their sum.
std::vector<std::unique_ptr<ServerProtocol>> open_sums(const JobTerms& terms, int controller);

}  // namespace muster
