// Pair masks with real certificates, and a server that the test plays.

#include "secure/pair_masks.hpp"

#include "core/base/file.hpp"
#include "provisioning/provision.hpp"
#include "secure/fixed_point.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

struct PairedSites {
  PairedSites() {
    provision({.name = "p", .servers = {{"server", {"localhost"}, 1}}, .clients = {{"a"}, {"b"}, {"c"}, {"d"}}},
              folder.path());
    for (const char* name : {"a", "b", "c", "d", "server"}) kits.emplace(name, Kit::load(folder.path() / name));
  }

  Payload take_step(const Task& task, const std::string& site) {
    if (task.name == secure::step::peers) {
      maskers.at(site).join(secure::unwrap<proto::Adverts>(task.data));
      return {};
    }
    maskers.erase(site);
    const secure::PairMasker::Setup setup{kits.at(signers.contains(site) ? signers[site] : site),
                                          site,
                                          {.threshold = threshold, .pairwise = true},
                                          site == misled ? "another job" : "job",
                                          folder.path() / site / "cohort",
                                          false,
                                          [](const std::string& peer, const Identity&) { return peer != "c"; },
                                          least_counted};
    return maskers.try_emplace(site, setup).first->second.advert();
  }

  Names pair_up(const Names& sites) {
    return secure::pair_up(sites, {.threshold = 1, .pairwise = true}, [this](const Task& task, const Names& asked) {
      Outcome outcome;
      for (const std::string& site : asked) outcome.results.push_back({.site = site, .payload = take_step(task, site)});
      return outcome;
    });
  }

  /// Each value of site "a" is -1, each of "b" is -2, and so on.
  Result mask(const std::string& site, int step, const std::string& task) {
    const Payload own{.kind = PayloadKind::custom,
                      .tensors = {Tensor::of("sums", std::vector<std::int64_t>(5000, 'a' - 1 - site[0]))}};
    return {.site = site, .payload = {.tensors = maskers.at(site).mask({1, step}, task, own)}};
  }

  TemporaryFolder folder;
  std::map<std::string, Kit> kits;
  std::map<std::string, secure::PairMasker> maskers;
  std::map<std::string, std::string> signers;
  std::string misled;
  std::size_t threshold = 2;
  std::size_t least_counted = 0;
};

/// Whether the words, or their differences, are far too large to be values.
bool look_random(const Result& one, const Result* less = nullptr) {
  int large = 0;
  for (std::size_t i = 0; i < 5000; ++i) {
    const auto word = [i](const Result& result) {
      return static_cast<std::uint64_t>(result.payload.at("sums").values<std::int64_t>()[i]);
    };
    large += (word(one) - (less != nullptr ? word(*less) : 0) + (1ULL << 40U)) >> 41U != 0 ? 1 : 0;
  }
  return large > 4990;
}

}  // namespace

TEST_CASE_FIXTURE(PairedSites, "one agreement on keys serves many sums, each under masks of its own") {
  REQUIRE(pair_up({"a", "b", "c"}) == Names{"a", "b", "c"});
  std::vector<Result> earlier;
  for (const int step : {0, 1}) {
    const std::string task = std::to_string(step);
    const std::vector results{mask("a", step, task), mask("b", step, task), mask("c", step, task)};
    for (const Result& result : results) CHECK(look_random(result));
    if (step > 0) CHECK(look_random(results[0], earlier.data()));
    const std::vector<Tensor> sum = secure::sum_of_pairs(earlier = results);
    REQUIRE(sum.size() == 1);
    CHECK(std::ranges::count(sum[0].values<std::int64_t>(), -6) == 5000);
  }
}

TEST_CASE_FIXTURE(PairedSites, "a sum that lacks a site, or whose sites got different tasks, stays hidden") {
  pair_up({"a", "b", "c"});
  std::vector results{mask("a", 0, "task"), mask("b", 0, "task")};
  for (int round = 0; round < 2; ++round) {
    CHECK(look_random({.payload = {.tensors = secure::add_words(results)}}));
    CHECK_FAILS(secure::sum_of_pairs(results), "masks do not cancel");
    if (round == 0) results.push_back(mask("c", 0, "a task that asks for zeros"));
  }
}

TEST_CASE_FIXTURE(PairedSites, "no stream masks a second result, and fresh keys give other streams") {
  pair_up({"a", "b"});
  const Result first = mask("a", 3, "task");
  for (const int step : {3, 2}) CHECK_FAILS(mask("a", step, "task"), "cannot mask");
  pair_up({"a", "b"});
  CHECK(look_random(mask("a", 3, "task"), &first));
}

TEST_CASE_FIXTURE(PairedSites, "once a site has masked, it keeps to that cohort, also after a restart") {
  CHECK(pair_up({"a", "b"}) == Names{"a", "b"});
  CHECK(pair_up({"a", "b", "c"}) == Names{"a", "b", "c"});
  mask("b", 0, "task");
  CHECK(pair_up({"a", "b", "c", "d"}) == Names{"a", "b", "c"});
  CHECK_FAILS(pair_up({"a", "b"}), "c has taken part in masked sums and no longer does");
  // A server that pays no heed to the adverts.
  proto::Adverts adverts;
  for (const char* site : {"a", "b"})
    *adverts.add_adverts() = secure::unwrap<proto::SignedAdvert>(maskers.at(site).advert());
  CHECK_FAILS(maskers.at("b").join(adverts), "a second cohort could reveal a site");
  CHECK_FAILS(mask("b", 1, "task"), "cannot mask");
}

TEST_CASE_FIXTURE(PairedSites, "a site refuses keys that are not a site's own, and a cohort that hides too little") {
  CHECK_FAILS(pair_up({"a"}), "threshold of secure aggregation is 2");
  for (const char* forger : {"server", "c"}) {
    signers["b"] = forger;
    CHECK_FAILS(pair_up({"a", "b"}), "the keys of b are signed by");
  }
  signers.clear();
  misled = "b";
  CHECK_FAILS(pair_up({"a", "b"}), "got different tasks");
  misled.clear();
  least_counted = 3;
  CHECK_FAILS(pair_up({"a", "b", "c"}), "only 2 of the sites in the sum count for it");
}

}  // namespace muster::test
