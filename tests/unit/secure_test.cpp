// Real maskers with real certificates, and a server that the test plays.

#include <cmath>

#include "core/base/file.hpp"
#include "provisioning/authority.hpp"
#include "provisioning/provision.hpp"
#include "secure/masker.hpp"
#include "secure/shamir.hpp"
#include "secure/unmasker.hpp"
#include "site/release/peer_rules.hpp"
#include "support/check.hpp"
#include "wire/keyring.hpp"

namespace muster::test {
namespace {

using namespace secure;

struct Parties {
  Parties() {
    provision(
        {.name = "p", .servers = {{"server", {"localhost"}, 1}}, .clients = {{"a"}, {"b"}, {"c"}, {"d"}, {"e"}, {"f"}}},
        folder.path());
    for (const char* name : {"a", "b", "c", "d", "e", "f", "server"})
      kits.emplace(name, Kit::load(folder.path() / name));
  }

  /// Site "a" is the first, with 1 sample and the value 0.1; "b" has 2 and 0.2, and so on.
  Result hold(const std::string& site, const std::string& signer) {
    const int number = site[0] - 'a' + 1;
    const Payload update{
        .kind = PayloadKind::weight_diff,
        .tensors = {tensor_of("w", DType::f32, Numbers(size, number * unit)),
                    tensor_of("n", DType::i64, {-1.0 * number}), tensor_of("control/w", DType::f64, {1.0 * number})},
        .samples = number};
    maskers.erase(site);
    const Masker& masker =
        maskers
            .try_emplace(site,
                         Masker::Setup{kits.at(signer), site, terms, site == misled ? "other" : "task", state,
                                       folder.path() / site / "record", false, site == "a" ? counts_for_a : nullptr,
                                       site == "a" ? least_for_a : 0},
                         update)
            .first->second;
    return {.site = site, .payload = {.kind = update.kind, .tensors = masker.advert().tensors, .samples = number}};
  }

  /// With new maskers, as after a restart of every site.
  std::vector<Result> hold_all(const std::string& sites = "abcde") {
    std::vector<Result> results;
    for (const char site : sites) results.push_back(hold({site}, {site}));
    return results;
  }

  Outcome ask(const Task& task, const Names& sites) {
    Outcome outcome;
    for (const std::string& site : sites) {
      if (drops.contains(site) && drops[site] == task.name) continue;
      Payload data = task.data;
      if (task.before_send) task.before_send(site, data);
      if (tamper) tamper(task.name, site, data);
      try {
        outcome.results.push_back(
            {.site = site, .payload = seen[task.name + site] = maskers.at(site).answer(task.name, data)});
      } catch (const Error& error) {
        outcome.reason = outcome.failures.emplace_back(Result{.site = site, .cause = error.what()}).cause;
      }
    }
    if (outcome.results.size() < terms.threshold) outcome.ending = Ending::too_few_responses;
    return outcome;
  }

  Sum sum(const std::vector<Result>& held) {
    seen.clear();
    return unmask(held, terms, [this](const Task& task, const Names& sites) { return ask(task, sites); });
  }

  void edit(std::string_view at, const std::function<void(const std::string& site, proto::BySite&)>& change) {
    tamper = [=](const std::string& task, const std::string& site, Payload& data) {
      if (task != at) return;
      auto message = unwrap<proto::BySite>(data);
      change(site, message);
      data = wrap(message);
    };
  }

  TemporaryFolder folder;
  std::map<std::string, Kit> kits;
  std::map<std::string, Masker> maskers;
  SecureAggregation terms{.threshold = 3};
  std::size_t size = 5000;
  double unit = 0.1;
  std::function<bool(const std::string&, const Identity&)> counts_for_a;
  std::size_t least_for_a = 0;
  std::string misled;
  std::string state;
  std::map<std::string, std::string_view> drops;
  std::function<void(const std::string& task, const std::string& site, Payload& data)> tamper;
  std::map<std::string, Payload> seen;
};

constexpr std::array steps{step::shares, step::masked, step::confirm, step::reveal};

}  // namespace

TEST_CASE("any threshold of a secret's shares give it back, and fewer do not") {
  const std::string secret = new_secret();
  const Names shares = split_secret(secret, 1000, 3);
  CHECK(Recovery({999, 0, 17}).secret({shares[999], shares[0], shares[17]}) == secret);
  CHECK_FAILS(Recovery({0, 17}).secret({shares[0], shares[17]}), "do not fit together");
}

TEST_CASE("the mean is right whichever two sites drop out at whichever steps") {
  for (std::size_t pair = 0; pair < steps.size() * steps.size(); ++pair) {
    Parties parties;
    parties.terms.bits = pair % 2 == 0 ? 32 : 64;
    parties.drops = {{"b", steps.at(pair / 4)}, {"e", steps.at(pair % 4)}};
    Numbers numbers{1, 3, 4};
    if (pair / 4 >= 2) numbers.push_back(2);
    if (pair % 4 >= 2) numbers.push_back(5);
    double total = 0;
    double squares = 0;
    for (const double number : numbers) total += number, squares += number * number;
    const Sum sum = parties.sum(parties.hold_all());
    const Payload mean{.tensors = sum.tensors};
    CHECK(sum.survivors.size() == numbers.size());
    CHECK(std::ranges::all_of(values_of(mean.at("w")),
                              [&](double value) { return std::abs(value - (0.1 * squares / total)) < 1e-6; }));
    CHECK(values_of(mean.at("n")) == Numbers{std::nearbyint(-squares / total)});
    CHECK(values_of(mean.at("control/w"))[0] == doctest::Approx(total / static_cast<double>(numbers.size())));
  }
}

TEST_CASE("under the threshold, the round fails before any share is revealed") {
  for (const std::string_view at : {step::shares, step::masked, step::confirm}) {
    Parties parties;
    parties.drops = {{"a", at}, {"b", at}, {"c", at}};
    CHECK_THROWS_AS(parties.sum(parties.hold_all()), RoundFailed);
    CHECK_FALSE(parties.seen.contains("secure.reveald"));
  }
}

TEST_CASE_FIXTURE(Parties, "a server that asks again with one site left out gets nothing, even after restarts") {
  sum(hold_all());
  CHECK_THROWS_AS(sum(hold_all("abcd")), RoundSkipped);
  CHECK_FALSE(seen.contains("secure.confirma"));
  drops = {{"e", step::masked}};
  CHECK_THROWS_AS(sum(hold_all()), RoundSkipped);
  drops.clear();
  CHECK(sum(hold_all()).survivors.size() == 5);
  CHECK_FAILS(maskers.at("a").answer(step::confirm, {}), "out of turn");
}

TEST_CASE_FIXTURE(Parties, "a site that never confirmed still masks for no other cohort, and from no other state") {
  drops = {{"d", step::confirm}, {"e", step::confirm}};
  sum(hold_all());
  drops = {{"b", step::confirm}, {"c", step::confirm}};
  CHECK_THROWS_AS(sum(hold_all("bcdef")), RoundSkipped);
  drops.clear();
  state = "other";
  CHECK_THROWS_AS(sum(hold_all()), RoundSkipped);
}

TEST_CASE_FIXTURE(Parties, "a server that shows sites different lists gets no share from those that it misled") {
  edit(step::confirm, [](const std::string& site, proto::BySite& list) {
    if (site >= "d") list.mutable_entries()->erase("a");
  });
  CHECK_FAILS(sum(hold_all()), "a has signed a list that it is not in");
  for (const char* site : {"d", "e"}) CHECK_FALSE(seen.contains(std::string(step::reveal) + site));
}

TEST_CASE_FIXTURE(Parties, "a site reveals nothing on a signature that another has made") {
  edit(step::reveal, [](const std::string&, proto::BySite& signatures) {
    signatures.mutable_entries()->at("a") = signatures.entries().at("b");
  });
  CHECK_FAILS(sum(hold_all()), "the signature does not match");
}

TEST_CASE_FIXTURE(Parties, "a site refuses to be left alone with too few peers, shares or signatures") {
  for (const std::string_view at : {step::masked, step::confirm, step::reveal}) {
    edit(at, [](const std::string& site, proto::BySite& message) {
      for (const char* other : {"a", "b", "c", "d", "e"})
        if (other != site) message.mutable_entries()->erase(other);
    });
    CHECK_FAILS(sum(hold_all()), "and the threshold is 3");
  }
  terms.threshold = 2;
  proto::Adverts four;
  for (const Result& result : hold_all("abcd")) *four.add_adverts() = unwrap<proto::SignedAdvert>(result.payload);
  CHECK_FAILS(maskers.at("a").answer(step::shares, wrap(four)), "must be more than half");
}

TEST_CASE_FIXTURE(Parties, "a server can neither put in keys of its own nor give one site another model") {
  for (const char* signer : {"server", "a"}) {
    std::vector<Result> held = hold_all();
    held[4] = hold("e", signer);
    CHECK_FAILS(sum(held), std::string("the keys of e are signed by ") + signer);
  }
  misled = "c";
  CHECK_FAILS(sum(hold_all()), "a and c got different tasks");
}

TEST_CASE_FIXTURE(Parties, "what the server gets from one site is uniform, and new in each attempt") {
  size = 65536;
  sum(hold_all());
  const Tensor masked = seen.at("secure.maskeda").at("w");
  for (std::size_t lane = 0; lane < 4; ++lane) {
    std::array<double, 256> counts{};
    for (std::size_t i = 0; i < size; ++i) ++counts.at(std::to_integer<int>(masked.bytes().view()[(4 * i) + lane]));
    double chi_squared = 0;
    for (const double count : counts) chi_squared += (count - 256) * (count - 256) / 256;
    // With 255 degrees of freedom, chance leaves these bounds less than once in a billion times.
    CHECK((chi_squared > 135 && chi_squared < 420));
  }
  sum(hold_all());
  CHECK((seen.at("secure.maskeda").at("w").bytes().text() != masked.bytes().text()));
}

TEST_CASE_FIXTURE(Parties, "values at the edge of the range add up, and beyond it are an error") {
  unit = -256.0 / 5;
  CHECK(values_of(Payload{.tensors = sum(hold_all()).tensors}.at("w"))[0] == doctest::Approx(unit * 55 / 15));
  unit = 100;
  CHECK_FAILS(sum(hold_all()), "has a value beyond 256");
}

TEST_CASE_FIXTURE(Parties, "a site stays out of a sum in which too few of the peers that it accepts are left") {
  counts_for_a = [](const std::string& peer, const Identity&) { return peer == "b" || peer == "c"; };
  least_for_a = 3;
  const auto a_reaches = [&](std::string_view step) { return seen.contains(std::string(step) + "a"); };
  SUBCASE("all are there") {
    // The mean of 0.1 to 0.5, with the weights 1 to 5.
    CHECK(values_of(Payload{.tensors = sum(hold_all()).tensors}.at("w")).at(0) == doctest::Approx(5.5 / 15));
  }
  SUBCASE("one is not in the cohort") {
    sum(hold_all("abde"));
    CHECK_FALSE(a_reaches(step::shares));
  }
  SUBCASE("one deals no shares") {
    drops["c"] = step::shares;
    sum(hold_all());
    CHECK_FALSE(a_reaches(step::masked));
  }
  SUBCASE("one does not survive") {
    drops["c"] = step::masked;
    CHECK_FAILS(sum(hold_all()), "a counts only some sites as its peers, and has not agreed to this sum");
  }
}

TEST_CASE_FIXTURE(Parties, "a peer counts only if the signed job allows it, and its certificate is not revoked") {
  Catalog catalog;
  const JobSpec job =
      parse_job("name: j\nsites: {only: [a, b, c, d]}\nserver: {controllers: [{type: fedavg}]}", "", {});
  const SitePolicy policy;
  const PeerRules rules(policy, job, "a", catalog);
  counts_for_a = std::bind_front(&PeerRules::counts, &rules, "train");
  CHECK(sum(hold_all("abde")).survivors == Names{"b", "d", "e"});

  Revocations& known = kits.at("f").keyring->revocations();
  known.add(Revocations::read(Authority(folder.path() / "ca").revoke("e")));

  CHECK_FAILS(sum(hold_all("cef")), "the certificate of e was revoked");
}

}  // namespace muster::test
