// A model of 2 GiB at four sites, and one of which 99% is frozen.

#include <fmt/format.h>

#include "bench/figures.hpp"

namespace muster::bench {
namespace {

constexpr int huge_tensors = 64;
constexpr std::int64_t huge_values = std::int64_t{8} << 20U;

struct Measured {
  double seconds_each = 0;
  double server_mb = 0;
  double edge_mb = 0;
  double worker_mb = 0;
};

/// The peaks include the download. Every value of the model must end as `expected`.
Measured run_shifts(int tensors, std::int64_t values, int rounds, test::Names overrides, float expected,
                    bool edge = false) {
  test::Federation::Setup setup{
      .sites = 4, .site_yaml = "plugins: []\nstall_timeout: 10m", .server_yaml = "site_timeout: 10m"};
  for (const char* name : {"site-1", "site-2", "site-3", "site-4", "edge-1"})
    if (edge) setup.via[name] = name[0] == 's' ? "edge-1" : "";
  test::Federation federation(setup);
  overrides.push_back(fmt::format("model.tensors={}", tensors));
  const std::string id =
      federation.submit(federation.job(test::simple_job("type: shift", 4, rounds, values)), overrides);
  Measured measured;
  await_long_job(federation, id, [&] {
    for (const int worker : test::children_of(federation.process("site-1").id()))
      measured.worker_mb = std::max(measured.worker_mb, peak_mb(worker));
  });
  const test::Results results = federation.download(id);
  require_model(results, expected);
  measured.server_mb = peak_mb(federation.process("server").id());
  if (edge) measured.edge_mb = peak_mb(federation.process("edge-1").id());
  if (rounds > 2) measured.seconds_each = seconds_per_round(results, 1);
  return measured;
}

}  // namespace

void huge_model() {
  const double size = huge_tensors * static_cast<double>(huge_values) * sizeof(float);
  const Measured large = run_shifts(50, 500'000, 10, {}, 10);
  const Measured plain = run_shifts(huge_tensors, huge_values, 3, {}, 3);
  show("a round of 100 MB, 4 sites", large.seconds_each, "s");
  show("a round of 2 GiB, 4 sites", plain.seconds_each, "s");
  hold("its time for each byte, over that of 100 MB", plain.seconds_each / size / (large.seconds_each / 1e8), "x",
       1.25);
  hold("the server's peak memory: plain", plain.server_mb, "MB", 256);
  show("a worker's peak memory, in models", plain.worker_mb * 1e6 / size, "x");
  hold("an edge's peak memory", run_shifts(huge_tensors, huge_values, 1, {}, 1, true).edge_mb, "MB", 256);
  const auto hold_peak = [&](const char* what, int rounds, const std::string& override, float expected) {
    const Measured measured = run_shifts(huge_tensors, huge_values, rounds, {override}, expected);
    hold(fmt::format("the server's peak memory: {}", what), measured.server_mb, "MB", 256);
    show("a worker's peak memory, in models", measured.worker_mb * 1e6 / size, "x");
  };
  // With no epsilon, each of Adam's steps is the rate. The second round reads the moments that the first has stored.
  hold_peak("Adam", 2, "server.controllers.0.server_optimizer={type: adam, lr: 1, eps: 1e-30}", 2);
  hold_peak("the median", 1, "server.controllers.0.aggregator={type: median}", 1);
  hold_peak("8 bits both ways", 1, "compression={task_data: {type: quantize}, results: {type: quantize}}", 1);
  hold_peak("masks", 1, "server.controllers.0.secure_aggregation={threshold: 3}", 1);
}

void frozen_model() {
  test::Federation federation({.sites = 4});
  const std::string job = test::simple_job("type: shift, tensors: t0", 4, 5, 250'000);
  for (const bool masked : {false, true}) {
    test::Names overrides{"model.tensors=100"};
    if (masked)
      overrides.insert(overrides.end(),
                       {"model.frozen=['t[1-9]*']", "server.controllers.0.secure_aggregation={threshold: 3}"});
    const test::Results results = federation.run_job(job, overrides);
    for (const Tensor& tensor : results.model().tensors) require_values(tensor, tensor.name() == "t0" ? 5 : 0);
    double most = 0;
    for (const test::Json& round : std::span(results.rounds).subspan(1))
      most = std::max(most, round["bytes"]["down"].get<double>() + round["bytes"]["up"].get<double>());
    hold(fmt::format("a round's bytes with 99% frozen{}, over all", masked ? " and masks" : ""), 100 * most / 8e8, "%",
         2);
  }
}

}  // namespace muster::bench
