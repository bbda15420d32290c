// What travels of a model, and how: only the tensors that have changed, early, and in several streams.

#include <muster/safetensors.hpp>

#include "support/check.hpp"
#include "support/faulty_proxy.hpp"
#include "support/federation.hpp"
#include "support/long_link.hpp"

namespace muster::test {
namespace {

constexpr const char* all_but_t0 = "model.frozen=['t[1-9]*']";

/// Three sites add 1 to the first of a hundred tensors, in each of four rounds.
Results train_one_in_a_hundred(Federation& federation, Names overrides) {
  overrides.emplace_back("model.tensors=100");
  return federation.run_job(simple_job("type: shift, tensors: t0", 3, 4, 20'000), overrides);
}

/// The most that a round after the first has moved in either direction, as a share of one model for each site.
double share_moved(const Results& results, double copies = 3) {
  double most = 0;
  for (const Json& round : std::span(results.rounds).subspan(1))
    most = std::max({most, round["bytes"]["down"].get<double>(), round["bytes"]["up"].get<double>()});
  return most / (copies * 100 * 20'000 * sizeof(float));
}

void check_model(const Results& results, double first, double tolerance = 0) {
  REQUIRE_MESSAGE(results.summary["state"] == "completed", results.summary.dump());
  for (const Tensor& tensor : results.model().tensors) {
    const auto [least, greatest] = std::ranges::minmax(tensor.values<float>());
    const bool trained = tensor.name() == "t0";
    CHECK(std::abs(least - (trained ? first : 0)) <= (trained ? tolerance : 0));
    CHECK(std::abs(greatest - (trained ? first : 0)) <= (trained ? tolerance : 0));
  }
}

}  // namespace

TEST_CASE("tensors that do not change travel once, however the results travel and are combined") {
  Federation federation({.sites = 3});
  for (const Names& overrides :
       std::vector<Names>{{},
                          {"site.executors.0.send=diff"},
                          {"server.controllers.0.aggregator={type: median}"},
                          {"compression={task_data: {type: cast}, results: {type: quantize}}"},
                          {all_but_t0, "compression={results: {type: sparsify, keep: 1}}"},
                          {all_but_t0, "server.controllers.0.secure_aggregation={threshold: 2}"}}) {
    INFO(overrides);
    const Results results = train_one_in_a_hundred(federation, overrides);
    check_model(results, 4, 1e-5);
    CHECK(share_moved(results) <= 0.02);
  }
}

TEST_CASE("a site that has missed rounds fetches just what has changed since, and an edge passes on only that") {
  Federation federation({.sites = 3, .via = {{"edge-1", ""}, {"site-1", "edge-1"}, {"site-2", "edge-1"}}});
  const Results results = train_one_in_a_hundred(federation, {});
  check_model(results, 4);
  CHECK(share_moved(results, 2) <= 0.02);
  // Each site changes a tensor of its own, so one that kept a stale tensor would send it back as a change.
  Names overrides{"model.tensors=10", "server.controllers.0.cohort=1", "site.executors=[]"};
  std::string executors;
  for (int site = 1; site <= 3; ++site)
    executors += fmt::format("{{tasks: train, sites: site-{0}, type: shift, tensors: t{0}}}, ", site);
  overrides.back() = "site.executors=[" + executors + "]";
  const Results drawn = federation.run_job(simple_job("type: shift", 3, 20, 20'000), overrides);
  std::size_t down = 0;
  for (const Json& round : drawn.rounds) down += round["bytes"]["down"].get<std::size_t>();
  CHECK(down < std::size_t{20} * 800'000 / 2);
  for (int site = 1; site <= 3; ++site)
    CHECK(values_of(drawn.model().at(fmt::format("t{}", site))) ==
          Numbers(20'000, drawn.summary["sites"][fmt::format("site-{}", site)]["rounds"]));
}

TEST_CASE("a tensor that a site does not send counts as no change, and not as withheld") {
  Federation federation({.sites = 2});
  const Results results = federation.run_job(simple_job("type: shift", 2),
                                             {"model.tensors=2",
                                              "site.executors=[{tasks: train, sites: site-1, type: shift, tensors: t0, "
                                              "samples: 3}, {tasks: train, type: shift, add: 8}]"});
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 2.75));
  CHECK(values_of(results.model().at("t1")) == Numbers(4, 2));
}

TEST_CASE("under noise or masks, only the signed job says which tensors stay at home") {
  Federation federation({.sites = 3});
  const std::string noise = "site.task_result_filters=[{type: gaussian_dp, clip: 1000, noise_multiplier: 1e-6}]";
  CHECK(share_moved(train_one_in_a_hundred(federation, {"server.controllers.0.secure_aggregation={threshold: 2}"})) >
        1);
  CHECK(share_moved(train_one_in_a_hundred(federation, {noise})) > 1);
  const Results frozen = train_one_in_a_hundred(federation, {noise, all_but_t0});
  check_model(frozen, 4, 0.02);
  CHECK(share_moved(frozen) <= 0.02);
}

TEST_CASE("a frozen tensor that changes, or that does not exist, fails the job and is named") {
  Federation federation({.sites = 1});
  const auto reason = [&](const std::string& frozen) {
    return federation.run_job(simple_job("type: shift", 1), {"model.frozen=" + frozen})
        .summary["reason"]
        .get<std::string>();
  };
  CHECK_HAS(reason("[t0]"), "the tensor \"t0\" has changed, and the job's model.frozen");
  CHECK_HAS(reason("[t00]"), "\"t00\" in the model's frozen fits no tensor");
}

TEST_CASE("a model that is larger than the server's room in memory gives the same values in files") {
  Federation federation({.sites = 3});
  for (const char* options :
       {"server_optimizer: {type: adam}", "server_optimizer: {momentum: 0.9, nesterov: true}",
        "aggregator: {type: centered_clipping, tau: 1e9}", "secure_aggregation: {threshold: 2}"}) {
    INFO(options);
    const auto run = [&](std::int64_t values) {
      return federation.run_job(simple_job("type: shift, add: 0.3", 3, 1, values),
                                {fmt::format("server.controllers.0={{type: fedavg, rounds: 2, {}}}", options)});
    };
    const float expected = run(1).model().at("t0").values<float>()[0];
    const Payload large = run(9'000'000).model();
    CHECK(std::ranges::minmax(large.at("t0").values<float>()).min == expected);
    CHECK(std::ranges::minmax(large.at("t0").values<float>()).max == expected);
  }
}

TEST_CASE("a model is sent ahead only if the next round would send all of it to all sites") {
  Federation federation({.sites = 2});
  // Each fetch of a task would bring all of the model once more.
  const auto models_sent = [&](const std::string& override) {
    const Results results = federation.run_job(simple_job("type: shift", 2, 3, 2'000'000), {override});
    double bytes = 0;
    for (const Json& round : results.rounds) bytes += round["bytes"]["down"].get<double>();
    return std::lround(bytes / 8e6);
  };
  CHECK(models_sent("seed=1") == 6);
  CHECK(models_sent("server.controllers.0.cohort=1") == 3);
  CHECK(models_sent("server.task_data_filters=[{type: probe.digit, digit: 1}]") == 6);
}

TEST_CASE("over a long link a large model takes several streams each way, also through cuts") {
  Federation federation({.sites = 1, .start = false});
  const FaultyProxy proxy(federation.port(), {.cut_upload_after = 3'000'000, .cut_download_after = 7'000'000});
  const LongLink link(proxy.port(), {.round_trip = Duration(50)});
  federation.redirect("site-1", link.port());
  federation.start("server");
  federation.start("site-1");
  federation.await_sites(1);
  const std::string ramp = "model={type: probe.ramp, values: 5000000}";
  const Results far = federation.run_job(simple_job("type: shift", 1, 3), {ramp});
  CHECK(proxy.connections_broken == 2);
  CHECK(link.busy_connections()[0] >= 4);
  CHECK(link.busy_connections()[1] >= 4);
  CHECK((far.model_bytes() == Federation({.sites = 1}).run_job(simple_job("type: shift", 1, 3), {ramp}).model_bytes()));
  // What had arrived before a cut is not sent again.
  CHECK(proxy.uploaded < 63'000'000);
  CHECK(proxy.downloaded < 85'000'000);
}

}  // namespace muster::test
