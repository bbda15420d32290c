// Sites that are 100 ms from their server, on a link of 1 Gbit/s.

#include <fmt/format.h>

#include "bench/figures.hpp"
#include "support/long_link.hpp"

namespace muster::bench {
namespace {

constexpr test::LongLink::Shape far_link;
constexpr double far_round_trip = std::chrono::duration<double>(far_link.round_trip).count();

/// The seconds that a round takes, with all sites behind one link.
double far_round(int sites, int tensors, std::int64_t values, int rounds, test::Names overrides = {}) {
  test::Federation federation({.sites = sites, .start = false});
  const test::LongLink link(federation.port(), far_link);
  federation.start("server");
  for (int site = 1; site <= sites; ++site) {
    federation.redirect(fmt::format("site-{}", site), link.port());
    federation.start(fmt::format("site-{}", site));
  }
  federation.await_sites(sites);
  overrides.push_back(fmt::format("model.tensors={}", tensors));
  const std::string id =
      federation.submit(federation.job(test::simple_job("type: shift", sites, rounds, values)), overrides);
  await_long_job(federation, id);
  const test::Results results = federation.download(id);
  require_model(results, rounds);
  return seconds_per_round(results, 2);
}

void count_trips(const char* what, const test::Names& overrides, double most) {
  const double time = far_round(4, 1, 10'000, 20, overrides);
  show(fmt::format("a round of 10,000 values{}", what), time * 1000, "ms");
  // The rest is the round's work, and its bytes' time on the link.
  hold("its whole round trips", std::floor(time / far_round_trip), "", most);
}

}  // namespace

void far_sites() {
  count_trips("", {}, 1);
  count_trips(", with an evaluation",
              {"server.controllers.0.evaluate={test: {}}",
               "site.executors=[{tasks: train, type: shift}, {tasks: evaluate, type: probe.scores, losses: "
               "[1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1]}]"},
              2);
  count_trips(", with masks", {"server.controllers.0.secure_aggregation={threshold: 3}"}, 5);
  for (const int sites : {1, 4}) {
    const double time = far_round(sites, 50, 500'000, sites == 1 ? 8 : 5);
    show(fmt::format("a round of 100 MB, {} on the link", sites == 1 ? "1 site" : "4 sites"), time, "s");
    hold("over the link's own time, down and then up",
         time / ((sites * 2e8 / far_link.bytes_per_second) + far_round_trip), "x", 1.3);
  }
}

void relay(const std::string& server_port) {
  const test::LongLink link(Endpoint::parse(":" + server_port).port, far_link);
  fmt::print("{}\n", link.port());
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
}

}  // namespace muster::bench
