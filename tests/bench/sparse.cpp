// An embedding table of which each site changes a few rows.

#include <fmt/format.h>

#include "bench/figures.hpp"

namespace muster::bench {

void sparse_updates() {
  test::Federation federation({.sites = 2});
  const auto run = [&](const char* form) {
    return federation.run_job(
        test::simple_job(fmt::format("type: shift, share: 0.01, send: {}", form), 2, 4, 64'000'000),
        {"model.width=64"});
  };
  const test::Results dense = run("diff");
  const test::Results sparse = run("rows");
  if (sparse.model_bytes() != dense.model_bytes()) throw Error("the sparse updates have given another model");
  const auto sent = [](const test::Results& results) { return results.rounds.back()["bytes"]["up"].get<double>() / 2; };
  show("a dense update of a million rows of 64 values", sent(dense) / 1e6, "MB");
  hold("a sparse one with 1% of the rows, over that", 100 * sent(sparse) / sent(dense), "%", 2);
  show("a round's time with those, over that with dense ones",
       seconds_per_round(sparse, 1) / seconds_per_round(dense, 1), "x");
}

}  // namespace muster::bench
