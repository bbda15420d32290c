#include "rounds/dispatch.hpp"

#include "support/check.hpp"

namespace muster::test {
namespace {

using namespace std::chrono_literals;

/// Sites and a clock that a test moves by hand.
class Scene final : public Offers {
 public:
  template <class Options>
  Scene(std::unique_ptr<Dispatch> (*verb)(Dispatch::Start, Options), Options options)
      : task(verb({*this, "the task", weights({0}), now}, std::move(options))) {
    pass(0s);
  }

  void pass(Duration time) { task->advance(now += time); }
  void answer(const std::string& site, Payload payload = weights({1}), Status status = Status::ok) {
    open.erase(site);
    task->take({.site = site, .status = status, .cause = "it broke", .payload = std::move(payload)});
    pass(0s);
  }
  void fail(const std::string& site) { answer(site, {}, Status::execution_exception); }
  Names offered() const {
    Names sites;
    for (const auto& [site, data] : open) sites.push_back(site);
    return sites;
  }
  std::string ending() const { return task->ended() ? std::string(to_string(task->outcome().ending)) : "open"; }
  Names answered() const {
    Names sites;
    for (const Result& result : task->outcome().results) sites.push_back(result.site);
    return sites;
  }

  void offer(const std::string& site, const Payload& data) override { open[site] = data; }
  void offer_to_first(Names sites, const Payload& data, std::size_t /*places*/) override {
    for (const std::string& site : sites) open[site] = data;
  }
  void withdraw(const std::string& site) override { open.erase(site); }
  bool withdraw_unless_fetched(const std::string& site) override {
    return !fetched.contains(site) && open.erase(site) > 0;
  }
  bool is_open(const std::string& site) override { return open.contains(site); }
  bool lost(const std::string& site) override { return gone.contains(site); }

  Instant now;
  std::map<std::string, Payload> open;
  std::set<std::string> fetched;
  std::set<std::string> gone;
  std::unique_ptr<Dispatch> task;
};

}  // namespace

TEST_CASE("a broadcast gives its results in order of site name, whatever their order of arrival") {
  Names order{"a", "b", "c"};
  do {
    Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"c", "a", "b", "a"}});
    for (const std::string& site : order) {
      CHECK(scene.ending() == "open");
      scene.answer(site);
    }
    CHECK(scene.ending() == "completed");
    CHECK(scene.answered() == Names{"a", "b", "c"});
  } while (std::ranges::next_permutation(order).found);
}

TEST_CASE("a broadcast waits out its grace after the minimum, and then gives up on the rest") {
  Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a", "b", "c"}, .min_responses = 1, .grace = 10s});
  scene.pass(1h);
  scene.answer("b");
  CHECK(scene.task->deadline() == scene.now + 10s);
  scene.pass(9s);
  scene.answer("a");
  CHECK(scene.ending() == "open");
  scene.pass(1s);
  CHECK(scene.ending() == "enough_responses");
  CHECK(scene.task->outcome().silent == Names{"c"});
  CHECK(scene.open.empty());
}

TEST_CASE("a broadcast waits for a lost site only while its minimum needs it") {
  Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a", "b", "c"}, .min_responses = 2, .grace = 1h});
  scene.gone = {"b", "c"};
  scene.answer("a");
  CHECK(scene.ending() == "open");
  scene.answer("b");
  CHECK(scene.ending() == "enough_responses");
}

TEST_CASE("a broadcast ends as soon as its minimum is out of reach, and blames only who failed") {
  Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a", "b"}});
  scene.fail("b");
  CHECK(scene.ending() == "too_few_responses");
  CHECK(scene.task->outcome().reason == "b failed the task (execution_exception): it broke");
  CHECK(scene.open.empty());
  CHECK_THROWS_AS(scene.task->outcome().require_ok(), RoundFailed);
  CHECK(Scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a"}, .min_responses = 2}).task->outcome().reason ==
        "the task needs more sites than it was given");
}

TEST_CASE("a time-out names the silent sites, and is no failure once the minimum is met") {
  Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a", "b"}, .timeout = 5s});
  scene.answer("a");
  scene.pass(5s);
  CHECK(scene.ending() == "timed_out");
  CHECK(scene.task->outcome().reason == "b did not answer the task in time");

  Scene met(Dispatch::broadcast, BroadcastOptions{.sites = {"a", "b"}, .min_responses = 1, .grace = 1h, .timeout = 5s});
  met.answer("a");
  met.pass(5s);
  CHECK(met.ending() == "enough_responses");
}

TEST_CASE("a join window turns away who has not fetched, and the rest must still meet the minimum") {
  Scene scene(Dispatch::broadcast,
              BroadcastOptions{.sites = {"a", "b", "c"}, .min_responses = 2, .first_come = 3, .join_window = 1s});
  scene.fetched = {"a"};
  SUBCASE("too few") {
    scene.pass(1s);
    CHECK(scene.task->outcome().reason == "b, c did not answer the task in time");
  }
  SUBCASE("enough") {
    scene.fetched.insert("b");
    scene.pass(1s);
    CHECK(scene.offered() == Names{"a", "b"});
    scene.gone = {"b"};
    CHECK(scene.task->held_up_by([&](const std::string& site) { return scene.lost(site); }) == Names{"b"});
  }
}

TEST_CASE("a cancelled task withdraws its offers and takes no more results") {
  Scene scene(Dispatch::broadcast, BroadcastOptions{.sites = {"a"}});
  scene.task->cancel();
  CHECK(scene.open.empty());
  scene.answer("a");
  CHECK(scene.ending() == "cancelled");
  CHECK(scene.answered().empty());
}

TEST_CASE("a send to any site ends with the answer of the one that took it") {
  Scene scene(Dispatch::send, SendOptions{.sites = {"a", "b", "c"}});
  scene.fail("a");
  CHECK(scene.ending() == "open");
  scene.open.erase("b");
  scene.answer("c");
  CHECK(scene.ending() == "completed");
  CHECK(scene.task->outcome().silent.empty());
}

TEST_CASE("a send to any site goes to the others when the one that took it is lost") {
  Scene scene(Dispatch::send, SendOptions{.sites = {"a", "b", "c"}});
  scene.open = {{"a", {}}};
  scene.pass(1h);
  CHECK(scene.offered() == Names{"a"});
  scene.gone = {"a"};
  scene.pass(1s);
  CHECK(scene.offered() == Names{"b", "c"});
}

TEST_CASE("a send in order moves on from a site that does not fetch, but waits for one that has") {
  Scene scene(Dispatch::send, SendOptions{.sites = {"b", "a", "c"}, .assignment_timeout = 1s});
  CHECK(scene.offered() == Names{"b"});
  scene.pass(1s);
  CHECK(scene.offered() == Names{"a"});
  scene.fetched.insert("a");
  scene.pass(1h);
  scene.answer("a");
  CHECK(scene.ending() == "completed");
  CHECK(scene.answered() == Names{"a"});
}

TEST_CASE("a relay gives each site the last result, and skips the silent, the failed and the lost") {
  Scene scene(Dispatch::relay, RelayOptions{.sites = {"e", "d", "c", "b", "a"}, .result_timeout = 1min});
  scene.gone = {"b"};
  scene.answer("e", weights({5}));
  CHECK(values_of(scene.open.at("d").at("w")) == Numbers{5});
  scene.pass(1min);
  scene.fail("c");
  scene.pass(0s);
  CHECK(values_of(scene.open.at("a").at("w")) == Numbers{5});
  Payload difference = weights({2});
  difference.kind = PayloadKind::weight_diff;
  scene.answer("a", difference);
  CHECK(scene.ending() == "completed");
  CHECK(scene.answered() == Names{"e", "a"});
  CHECK(scene.task->outcome().silent == Names{"d", "b"});
  CHECK(values_of(scene.task->outcome().relayed.at("w")) == Numbers{7});
}

TEST_CASE("a relay that needs every site waits for a lost one, and ends at the first failure") {
  Scene scene(Dispatch::relay, RelayOptions{.sites = {"a", "b"}, .min_responses = 2});
  scene.gone = {"a"};
  scene.pass(1h);
  CHECK(scene.offered() == Names{"a"});
  scene.fail("a");
  CHECK(scene.ending() == "too_few_responses");
  CHECK(scene.open.empty());
}

TEST_CASE("a site that sits a task out leaves its quorum, and a task that all sit out cannot be tried again") {
  const Names sites{"a", "b", "c"};
  const auto play = [&](Scene scene, const Names& sitting_out) {
    while (scene.ending() == "open") {
      const std::string site = scene.offered().at(0);
      scene.answer(site, weights({1}), std::ranges::count(sitting_out, site) > 0 ? Status::sat_out : Status::ok);
    }
    if (scene.task->outcome().all_sat_out()) CHECK_THROWS_AS(scene.task->outcome().require_ok(), SitesDeclined);
    return scene.task->outcome().ok() ? scene.answered() : Names{scene.task->outcome().reason};
  };
  for (const auto& [sitting_out, expected] : std::map<Names, Names>{{{"a"}, {"b", "c"}}, {{"a", "c"}, {"b"}}}) {
    CHECK(play(Scene(Dispatch::broadcast, BroadcastOptions{.sites = sites}), sitting_out) == expected);
    CHECK(play(Scene(Dispatch::relay, RelayOptions{.sites = sites, .min_responses = 3}), sitting_out) == expected);
    CHECK(play(Scene(Dispatch::send, SendOptions{.sites = sites, .assignment_timeout = 1s}), sitting_out) ==
          Names{"b"});
  }
  CHECK_HAS(play(Scene(Dispatch::broadcast, BroadcastOptions{.sites = sites}), sites).at(0), "no site can answer");
  CHECK_HAS(play(Scene(Dispatch::relay, RelayOptions{.sites = sites}), sites).at(0), "no site can answer");
}

}  // namespace muster::test
