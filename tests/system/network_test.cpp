#include "support/check.hpp"
#include "support/faulty_proxy.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

constexpr std::size_t model_bytes = 4'000'000;

/// One round of a 4 MB model at one site that reaches the server through a faulty proxy. It must succeed at once.
struct ThroughProxy {
  explicit ThroughProxy(const FaultyProxy::Faults& faults, const std::string& yaml = "",
                        const std::string& delay = "0s")
      : federation({.sites = 1, .site_yaml = yaml, .server_yaml = yaml, .start = false}),
        proxy(federation.port(), faults) {
    federation.redirect("site-1", proxy.port());
    federation.start("server");
    federation.start("site-1");
    const Results results =
        federation.run_job(simple_job("type: probe.counter, delay: " + delay, 1, 2, model_bytes / 4),
                           {"server.controllers.0.rounds=1", "share_result=false"});
    CHECK((values_of(results.model().at("t0")) == Numbers(model_bytes / 4, 1)));
    REQUIRE(results.rounds.size() == 1);
    round = results.rounds.front();
    CHECK(round["requests"]["result"]["accepted"] == 1);
    federation.kill("site-1");
  }

  Federation federation;
  FaultyProxy proxy;
  Json round;
};

}  // namespace

TEST_CASE("an upload that lasts ten stall time-outs succeeds") {
  const ThroughProxy run({.upload_bytes_per_second = model_bytes / 5}, "stall_timeout: 500ms");
  CHECK(run.round["duration_ms"] >= 10 * 500);
}

TEST_CASE("a download and an upload that are cut halfway go on from there") {
  const ThroughProxy run({.cut_upload_after = model_bytes / 2, .cut_download_after = model_bytes / 2});
  CHECK(run.proxy.connections_broken == 2);
  CHECK(run.proxy.downloaded < model_bytes * 1.4);
  CHECK(run.proxy.uploaded < model_bytes * 1.4);
}

TEST_CASE("a result whose acknowledgement is lost counts once, and is not sent again") {
  const ThroughProxy run({.lose_reply_after_upload_of = model_bytes});
  CHECK(run.proxy.connections_broken == 1);
  CHECK(run.proxy.uploaded < model_bytes * 1.1);
}

TEST_CASE("connections dropped after 2 idle seconds do not disturb a longer task") {
  const ThroughProxy run({.drop_idle_after = std::chrono::seconds(2)}, "", "5s");
  CHECK(run.proxy.connections_broken >= 2);
}

}  // namespace muster::test
