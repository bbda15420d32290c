// The commands that need no server.

#include <muster/safetensors.hpp>
#include <muster/testing.hpp>

#include "support/check.hpp"
#include "support/federation.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

struct Folder {
  Ran here(Names arguments) const {
    arguments.insert(arguments.begin(), program());
    return run({.command = arguments, .folder = path});
  }

  /// The pixels and the label of each sample, which tell the samples apart.
  static std::vector<Numbers> samples(const fs::path& images, const fs::path& labels) {
    TestKit kit({});
    const auto dataset = kit.make<Dataset>(
        fmt::format("{{format: idx, train: {{images: {:?}, labels: {:?}}}}}", images.string(), labels.string()));
    const Split& split = dataset->open(dataset->splits().front(), kit.context().job().data);
    std::vector<Numbers> found;
    for (std::int64_t row = 0; std::cmp_less(row, split.size()); ++row) {
      const Batch batch = split.read(std::span(&row, 1));
      found.push_back(values_of(batch.inputs));
      found.back().push_back(values_of(batch.labels)[0]);
    }
    return found;
  }

  TemporaryFolder folder;
  fs::path path = folder.path();
};

}  // namespace

TEST_CASE_FIXTURE(Folder, "aggregate averages files by their weights, and names a file that does not fit") {
  save_safetensors(path / "a", weights({0, 1}).tensors);
  save_safetensors(path / "b", weights({4, 1}).tensors);
  save_safetensors(path / "short", weights({4}).tensors);
  write_file(path / "text", std::string("not tensors"));
  CHECK(here({"aggregate", "--rule", "average", "--out", "mean", "--weights", "1,3", "a", "b"}).code == 0);
  CHECK(values_of(load_safetensors(path / "mean").at(0)) == Numbers{3, 1});
  CHECK_HAS(here({"aggregate", "--rule", "average", "--out", "x", "a", "short"}).err,
            "short: tensor \"w\" has shape [1]");
  CHECK_HAS(here({"aggregate", "--rule", "average", "--out", "x", "a", "text"}).err,
            "text is not a valid safetensors file");
  CHECK_HAS(here({"aggregate", "--rule", "average", "--out", "x", "--weights", "1", "a", "b"}).err,
            "1 numbers, but there are 2 files");
  CHECK_HAS(here({"aggregate", "--rule", "averag", "--out", "x", "a"}).err, "did you mean \"average\"?");
  CHECK_FALSE(exists(path / "x"));
}

TEST_CASE_FIXTURE(Folder, "data split gives every sample to exactly one site, evenly or skewed") {
  write_squares(path, 400, 1);
  Names command{"data", "split", "site.yml", "--dataset", "squares", "--sites", "4", "--out", "out"};
  bool skewed = false;
  SUBCASE("IID") {}
  SUBCASE("Dirichlet") {
    command.insert(command.end(), {"--dirichlet", "0.01"});
    skewed = true;
  }
  const Ran ran = here(command);
  REQUIRE_MESSAGE(ran.code == 0, ran.err);
  for (const std::string split : {"train", "test"}) {
    std::vector<Numbers> dealt;
    std::map<double, std::ptrdiff_t> largest_share;
    for (int site = 1; site <= 4; ++site) {
      const std::string stem = path / "out" / fmt::format("site-{}", site) / split;
      const auto own = samples(stem + "-images.gz", stem + "-labels.gz");
      CHECK((skewed ? !own.empty() : own.size() == 100));
      dealt.insert(dealt.end(), own.begin(), own.end());
      for (const double label : {0, 1, 2, 3})
        largest_share[label] =
            std::max(largest_share[label],
                     std::ranges::count_if(own, [&](const Numbers& sample) { return sample.back() == label; }));
    }
    auto whole = samples(path / (split + "-images"), path / (split + "-labels"));
    std::ranges::sort(whole);
    std::ranges::sort(dealt);
    CHECK((dealt == whole));
    for (const auto& [label, count] : largest_share) CHECK((count > 50) == skewed);
  }
  CHECK_HAS(here(command).err, "is not an empty folder");
}

TEST_CASE_FIXTURE(Folder, "simulated sites share workers and each keeps its own state") {
  write_file(path / "job" / "job.yml", simple_job("type: probe.counter", 50, 3));
  const Ran ran =
      here({"simulate", "job", "--sites", "50", "--out", "out", "--workers", "3", "--plugins", test_plugin("probe")});
  REQUIRE_MESSAGE(ran.code == 0, ran.err);
  const Results results(path / "out");
  CHECK(values_of(results.model().at("t0")) == Numbers(4, 6));
  CHECK(results.rounds.at(2)["sites"].size() == 50);
  CHECK(results.rounds.at(0)["requests"]["join"]["accepted"] == 3);
  CHECK_HAS(here({"simulate", "job", "--sites", "49", "--out", "more"}).err, "would wait for ever for 1 more site");
}

TEST_CASE_FIXTURE(Folder, "a simulated site that cannot start leaves alone, and not with its worker's other sites") {
  write_file(path / "job" / "job.yml", simple_job("type: shift", 1));
  for (const char* site : {"a", "b", "c"})
    write_file(path / "sites" / site / "site.yml", std::string(*site == 'b' ? "handlers: [{type: acme.absent}]" : ""));
  CHECK(here({"simulate", "job", "--sites", "sites", "--out", "out", "--workers", "1"}).code == 0);
  const Results results(path / "out");
  CHECK(results.rounds.back()["sites"].size() == 2);
  CHECK_HAS(results.summary["warnings"][0], "unknown handler \"acme.absent\"");
}

TEST_CASE_FIXTURE(Folder,
                  "cyclic visits the sites in order of name, or in an order that the seed and the round decide") {
  write_file(path / "job" / "job.yml", simple_job("type: shift, add: 0", 3));
  const auto visits = [&](const std::string& order, const std::string& out) {
    Names command{"simulate",  "job",
                  "--sites",   "3",
                  "--out",     out,
                  "--plugins", test_plugin("probe"),
                  "--set",     "server.controllers.0={type: cyclic, rounds: 2, order: " + order + "}"};
    for (int site = 1; site <= 3; ++site)
      command.insert(
          command.end(),
          {"--set", fmt::format("site.task_result_filters.{}={{type: probe.digit, digit: {}, sites: site-{}}}",
                                site - 1, site, site)});
    command.insert(command.begin() + 8, {"--set", "site.task_result_filters=[]"});
    here(command);
    return fmt::to_string(values_of(Results(path / out).model().at("t0"))[0]);
  };
  CHECK(visits("fixed", "a") == "123123");
  const std::string shuffled = visits("shuffled", "b");
  CHECK(shuffled != "123123");
  CHECK(std::ranges::is_permutation(shuffled.substr(0, 3), std::string("123")));
  CHECK(std::ranges::is_permutation(shuffled.substr(3), std::string("123")));
  CHECK(visits("shuffled", "c") == shuffled);
}

TEST_CASE_FIXTURE(Folder, "bad usage exits with 2") {
  CHECK(here({}).code == 2);
  CHECK(here({"job", "frobnicate"}).code == 2);
  CHECK_HAS(here({"job", "stauts", "x"}).err, "did you mean \"status\"?");
  CHECK_HAS(here({"job", "list"}).err, "or set MUSTER_KIT");
  CHECK(here({"job", "check", "absent"}).code == 2);
  CHECK(here({"--version"}).code == 0);
}

TEST_CASE("the listing of fedavg has all of its options, with the defaults of a plain job") {
  const std::string listed = muster({"components", "fedavg"}).out;
  for (const char* text :
       {"default all", "round_timeout", "checkpoints.keep", "edge_rounds", "secure_aggregation.threshold"})
    CHECK_HAS(listed, text);
}

}  // namespace muster::test
