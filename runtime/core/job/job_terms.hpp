#pragma once

#include <muster/controller.hpp>

#include "core/tensor/compression.hpp"

namespace muster {

/// What a signed job says of how its data travel and are protected. The server and the sites each read it for
/// themselves.
struct JobTerms {
  std::optional<Compression> task_data;
  std::optional<Compression> results;
  struct ControllerTerms {
    std::string type;
    std::optional<SecureAggregation> secure;
  };
  std::vector<ControllerTerms> controllers;
  /// Whether the sites are asked for the means and deviations of a table.
  bool pools_statistics = false;

  /// Throws Error if there is no such controller in a job that aggregates securely at all.
  std::optional<SecureAggregation> secure_for(int controller) const;
};

}  // namespace muster
