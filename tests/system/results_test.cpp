// What the server accepts from sites. Some of these play a site by hand, over its real kit.

#include <array>
#include <future>

#include "core/tensor/payload_codec.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

class HandSite {
 public:
  HandSite(const Federation& federation, std::string site)
      : name(std::move(site)), client(Kit::load(federation.kit(name))) {
    proto::Heartbeat beat;
    beat.set_first(true);
    beat.set_max_jobs(100);
    client.call(route::heartbeat, {beat.SerializeAsString()});
  }

  proto::Task fetch(const std::string& job, const std::string& have = "",
                    const std::vector<std::uint64_t>& lacking = {}) {
    proto::Fetch request;
    request.set_job(job);
    request.set_have_digest(have);
    request.mutable_lacking()->Assign(lacking.begin(), lacking.end());
    proto::FetchReply reply;
    wait_until("there is a task", [&] {
      client.call(route::fetch, {request.SerializeAsString()}, [&](Incoming& message) {
        reply = message.parse<proto::FetchReply>();
        downloaded = message.remaining();
      });
      return reply.has_task();
    });
    return reply.task();
  }

  static std::pair<proto::Result, Blob> answer(const proto::Task& task, double value) {
    const Payload payload{.tensors = {tensor_of("t0", DType::f64, {value})}};
    const Blob tensors = encode_tensors(payload.tensors);
    proto::Result result;
    result.set_assignment(task.assignment());
    result.set_round(task.round());
    result.set_site(task.site());
    result.add_contributors(task.site());
    result.mutable_peer()->set_job(task.peer().job());
    *result.mutable_head() = encode_head(payload);
    result.set_size(tensors.size());
    return {result, tensors};
  }

  proto::Receipt send(const std::pair<proto::Result, Blob>& result) {
    proto::Receipt receipt;
    client.call(route::result, {result.first.SerializeAsString(), result.second},
                [&](Incoming& reply) { receipt = reply.parse<proto::Receipt>(); });
    return receipt;
  }

  std::string name;
  Client client;
  std::size_t downloaded = 0;
};

/// A job on one f64 value, for sites that are played by hand.
std::string submit_by_hand(Federation& federation, int sites, int rounds) {
  const std::filesystem::path job = federation.job(simple_job("type: shift", sites, rounds));
  write_file(job / "start.safetensors", encode_tensors({tensor_of("t0", DType::f64, {0})}));
  return federation.submit(job, {"model={file: start.safetensors}"});
}

}  // namespace

TEST_CASE(
    "a result with a wrong shape, a missing tensor or a last NaN is refused by site and cause, and the model stands") {
  Federation federation({.sites = 2});
  const std::map<std::string, std::string> causes{
      {"shape", "tensor \"t0\" has shape [2, 200000], but the model's has [400000]"},
      {"missing", "tensor \"t1\" is missing"},
      {"nan", "tensor \"t0\" holds a NaN"}};
  for (const auto& [fault, cause] : causes) {
    // Large enough to go through the spool file.
    const Results results = federation.run_job(
        simple_job("type: probe.faulty, from: 2, sites: [site-2], fault: " + fault, 2, 3, 400'000),
        {"site.executors.1={tasks: train, type: shift}", fault == "missing" ? "model.tensors=2" : "seed=0"});
    CHECK(results.summary["state"] == "failed");
    CHECK_HAS(results.summary["reason"], "the result of site-2 for task \"train\" in round 2 was refused: " + cause);
    CHECK(values_of(results.model().tensors.back()) == Numbers(400'000, 1));
    CHECK(results.rounds.size() == 4);
    CHECK(results.rounds.back()["sites"]["site-2"]["status"] == "refused");
    CHECK(results.rounds.back()["requests"]["result"]["refused"] >= 1);
    federation.await_log("server", cause);
  }
}

TEST_CASE("a refused result is computed afresh in the next attempt, and the model is as if it had never come") {
  Federation federation({.sites = 1});
  const Results results = federation.run_job(simple_job("type: probe.faulty, fault: nan, attempts: 1", 1, 2));
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 2));
  CHECK(results.rounds.size() == 4);
  federation.await_log("site-1", "the server says: the result of site-1");
}

TEST_CASE("a repeat, a stale round and an answer for another site are refused, and never change the model") {
  Federation federation({.sites = 2, .start = false});
  federation.start("server");
  HandSite one(federation, "site-1");
  HandSite two(federation, "site-2");
  const std::string id = submit_by_hand(federation, 2, 2);
  auto pending = std::async(std::launch::async, [&] { return two.fetch(id); });
  const proto::Task first = one.fetch(id);
  const proto::Task second = pending.get();

  CHECK_HAS(one.send(HandSite::answer(second, 500)).reason(), "was not given to site-1");
  CHECK(one.send(HandSite::answer(first, 2)).verdict() == proto::Receipt::RECEIVED);
  CHECK_HAS(one.send(HandSite::answer(first, 600)).reason(), "repeats");
  two.send(HandSite::answer(second, 4));

  proto::Task current = one.fetch(id);
  CHECK(current.round() == 2);
  proto::Task backdated = current;
  backdated.set_round(1);
  CHECK_HAS(one.send(HandSite::answer(backdated, 700)).reason(), "stale: it is for round 1");
  backdated.set_assignment(12345);
  CHECK_HAS(one.send(HandSite::answer(backdated, 800)).reason(), "stale: its task of round 1 is no longer open");
  CHECK(values_of(federation.download(id).model().at("t0")) == Numbers{3});

  one.send(HandSite::answer(current, 10));
  two.send(HandSite::answer(two.fetch(id), 20));
  federation.await_end(id);
  const Results results = federation.download(id);
  CHECK(values_of(results.model().at("t0")) == Numbers{15});
  CHECK(results.rounds.at(0)["requests"]["result"] ==
        Json{{"total", 4}, {"accepted", 2}, {"refused", 2}, {"reasons", {{"repeat", 1}, {"wrong_site", 1}}}});
  const std::string log = federation.admin({"job", "logs", id}).out;
  CHECK_HAS(log, "refused a result from site-1: it repeats");
  CHECK_HAS(log, "refused a result from site-1: it is stale");
}

TEST_CASE("all arrival orders of three sites give one model") {
  Federation federation({.sites = 3, .start = false});
  federation.start("server");
  std::array sites{HandSite(federation, "site-1"), HandSite(federation, "site-2"), HandSite(federation, "site-3")};
  // Their sum is 1 in order of name, and 0 in most other orders.
  const Numbers values{1e17, -1e17, 1};
  std::array order{0, 1, 2};
  do {
    const std::string id = submit_by_hand(federation, 3, 1);
    std::vector<std::future<proto::Task>> fetching;
    fetching.reserve(sites.size());
    for (HandSite& site : sites) fetching.push_back(std::async(std::launch::async, [&] { return site.fetch(id); }));
    for (const int site : order) sites.at(site).send(HandSite::answer(fetching[site].get(), values[site]));
    federation.await_end(id);
    CHECK(values_of(federation.download(id).model().at("t0")) == Numbers{1.0 / 3});
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("transfers go on from where they stopped") {
  Federation federation({.sites = 1, .start = false});
  federation.start("server");
  HandSite site(federation, "site-1");
  const std::string id = submit_by_hand(federation, 1, 1);
  const proto::Task task = site.fetch(id);
  site.fetch(id, task.digest(), {10, task.size()});
  CHECK(site.downloaded == task.size() - 10);
  site.fetch(id, "another digest", {10, task.size()});
  CHECK(site.downloaded == task.size());

  auto [result, tensors] = HandSite::answer(task, 6);
  CHECK(site.send({result, tensors.joined().slice(0, 20)}).offset() == 20);
  CHECK(site.send({result, {}}).offset() == 20);
  result.set_offset(20);
  CHECK(site.send({result, tensors.joined().slice(20, tensors.size() - 20)}).verdict() == proto::Receipt::RECEIVED);
  federation.await_end(id);
  CHECK(values_of(federation.download(id).model().at("t0")) == Numbers{6});
}

}  // namespace muster::test
