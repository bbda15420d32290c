#pragma once

#include "core/plugins/catalog.hpp"
#include "simulation/witness.hpp"
#include "support/chance.hpp"

namespace muster::test {

/// How the simulation's components reach the world that is running.
struct Stage {
  Witness& witness;
  /// Null in a quiet run.
  Chance* bad_luck = nullptr;
  std::int64_t draws_of_noise = 0;
};

/// The built-in types and these, which play on `stage` until the next call:
///
///   sim.train     an executor whose result depends on the model, the site, and the state of all its earlier rounds
///   sim.noise     a filter that the ledger charges, and that changes no value, so that models can be compared
///   sim.late      a controller that goes on with one result, and collects the others late
///   sim.witness   a handler that tells the witness of each attempt and each result
Catalog& catalog_for(Stage& stage);

}  // namespace muster::test
