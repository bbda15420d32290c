#include <cmath>
#include <numeric>
#include <ranges>

#include <muster/controller_kit.hpp>
#include <muster/testing.hpp>

#include "core/base/file.hpp"
#include "core/job/task_context.hpp"
#include "core/plugins/catalog.hpp"
#include "core/plugins/version_range.hpp"
#include "support/check.hpp"
#include "support/samples.hpp"

namespace muster::test {
namespace {

/// The numbers from `first` to `last`, from a format that knows nothing of holdouts.
class Counted final : public Dataset, Split {  // NOLINT(misc-multiple-inheritance)
 public:
  explicit Counted(Options& options)
      : first_(options.required<int>("first", "")), last_(options.required<int>("last", "")) {}

  std::vector<std::string> splits() const override { return {"train"}; }
  const Split& open(const std::string& /*split*/, const DataSpec& /*data*/) override { return *this; }

 private:
  std::size_t size() const override { return last_ - first_ + 1; }
  Batch read(std::span<const std::int64_t> rows) const override {
    std::vector<float> values;
    for (const std::int64_t row : rows) values.push_back(static_cast<float>(first_ + row));
    return {Tensor::of("inputs", values), Tensor::of("labels", values)};
  }
  std::vector<std::int64_t> classes() const override { return {}; }
  std::string group(std::int64_t row, const std::string& /*column*/) const override {
    return std::to_string((first_ + row) / 10);
  }

  int first_;
  int last_;
};

/// The split of each number.
std::map<double, std::string> held_out(const std::string& options) {
  Catalog catalog;
  catalog.add<Counted>("test.counted");
  Setting entry = parse_yaml("{format: test.counted, " + options + "}", "site.yml");
  OptionSource source{.catalog = &catalog};
  const auto dataset =
      std::static_pointer_cast<Dataset>(OptionReader(entry, "d", source).construct(ComponentKind::dataset));
  std::map<double, std::string> places;
  for (const std::string& name : dataset->splits()) {
    const Split& split = dataset->open(name, {});
    Rows rows(split.size());
    std::iota(rows.begin(), rows.end(), 0);
    for (const double value : values_of(split.read(rows).inputs)) CHECK(places.emplace(value, name).second);
  }
  return places;
}

muster::ScriptedSite adding(const char* name, float step) {
  return {.name = name, .answer = [step](const TaskInfo&, Payload data) {
            data.tensors[0].mutable_values<float>()[0] += step;
            return data;
          }};
}

ControllerKit::Setup three_sites(const std::string& options) {
  return {.controller = "{type: fedavg, rounds: 2" + options + "}",
          .model = {.tensors = {Tensor::of<float>("w", {0})}},
          .sites = {adding("a", 1), adding("b", 2), adding("c", 6)}};
}

}  // namespace

TEST_CASE("a range of versions goes by their numbers") {
  for (const auto& [range, taken, refused] : std::vector<std::tuple<std::string, Names, Names>>{
           {">=1.2", {"1.2", "1.2.0", "1.10.0", "2", "1.2.0-rc1"}, {"1.1.9", "0.12", ""}},
           {">=1.2, <2", {"1.99"}, {"2.0.0", "1.1"}},
           {">1.2", {"1.2.1"}, {"1.2.0"}},
           {"<=1.2", {"1.2.0", "1"}, {"1.2.1"}},
           {"1.2", {"1.2.7", "1.2"}, {"1.20", "1.3", "1"}},
           {"1.2.*", {"1.2.7"}, {"1.3.0"}},
           {"==1.2.0", {"1.2"}, {"1.2.1"}},
           {"!=1.2", {"1.3", "1.1"}, {"1.2.5"}},
           {"any", {"", "3"}, {}}}) {
    for (const std::string& version : taken) CHECK_MESSAGE(VersionRange(range).takes(version), range, " ", version);
    for (const std::string& version : refused) CHECK_MESSAGE(!VersionRange(range).takes(version), range, " ", version);
  }
  for (const char* wrong : {"", "=>1.2", "1.2,", "latest", "^1.2", ">=1.2 <2"})
    CHECK_THROWS_AS(VersionRange{wrong}, InputError);
}

TEST_CASE("a plugin's dataset gets a holdout in which no new row moves another") {
  const auto before = held_out("first: 100, last: 1099, holdout: {val: 0.1, test: 0.3}");
  REQUIRE(before.size() == 1000);
  CHECK(std::abs(std::ranges::count(std::views::values(before), "test") - 300) < 50);
  CHECK(std::abs(std::ranges::count(std::views::values(before), "val") - 100) < 35);
  CHECK(std::ranges::includes(held_out("first: 93, last: 1200, holdout: {val: 0.1, test: 0.3}"), before));

  const auto grouped = held_out("first: 0, last: 999, holdout: {test: 0.5, group: tens}");
  for (const auto& [value, split] : grouped) CHECK(split == grouped.at(10 * std::floor(value / 10)));
  CHECK(std::ranges::count(std::views::values(grouped), "test") > 300);
}

TEST_CASE("a secret is read as editors save it, and a missing one is named") {
  const TemporaryFolder folder;
  const auto file = folder.path() / "key";
  const OwnOptions own = OwnOptions::parse(fmt::format("{{t: {{key: {{file: {}}}}}}}", file.string()));
  for (const std::string text : {"a key of my own", "a key of my own\n",
                                 "\xEF\xBB\xBF"
                                 "a key of my own\r\n"}) {
    write_file(file, text);
    CHECK(own.of("t")->find("key")->text == "a key of my own");
  }
  write_file(file, std::string("\xFF\xFEk\0", 4));
  CHECK_THROWS_WITH(own.of("t"), doctest::Contains("is not text in UTF-8"));
  write_file(file, std::string("\n"));
  CHECK_THROWS_WITH(own.of("t"), doctest::Contains("is empty"));
  CHECK_THROWS_WITH(OwnOptions::parse("{t: {key: {env: NO_SUCH_VARIABLE}}}").of("t"),
                    doctest::Contains("variable that holds the secret"));
}

TEST_CASE("the test kit runs an aggregator, and its seeds follow the round") {
  TestKit kit({.site = ""});
  const Payload model{.tensors = {Tensor::of<float>("w", {1, 1})}};
  Result sparse{.site = "b", .payload = {.samples = 3}};
  add_rows(sparse.payload, Tensor::of<float>("w", {4}), {1});
  CHECK(values_of(kit.aggregate("{type: average}", model, {sparse, {.site = "a", .payload = model}}).at("w")) ==
        Numbers{1, 4});
  const std::uint64_t first = kit.context().seed("x");
  kit.set_round(2, 5);
  kit.restart();
  CHECK(kit.context().task().rounds == 5);
  CHECK(kit.context().seed("x") != first);
}

TEST_CASE("under the controller kit, a failed attempt is tried again, and a restart keeps what was committed") {
  const std::string momentum = ", server_optimizer: {type: sgd, lr: 1, momentum: 0.5}";
  ControllerKit kit(three_sites(momentum));
  kit.site("b").answer = [](const TaskInfo&, const Payload&) -> Payload { throw Error("no luck"); };
  const ControllerKit::Attempt failed = kit.run_round();
  CHECK((!failed.ok && failed.sites.at("b") == "execution_exception"));
  CHECK_HAS(failed.reason, "no luck");
  kit.site("b") = adding("b", 2);
  CHECK(kit.run_round().round == 1);
  kit.restart();
  CHECK(kit.run().size() == 1);
  // The mean step is 3, and the second has half of the first on top.
  CHECK(values_of(kit.model().at("w")) == Numbers{7.5});
  CHECK_THROWS_WITH(kit.run_round(), doctest::Contains("all of its rounds"));
}

TEST_CASE("under the controller kit, waits take no time, and one with no end is an error") {
  ControllerKit::Setup setup = three_sites(", quorum: 2, grace: 1h");
  setup.sites[2].silent = true;
  ControllerKit patient(setup);
  CHECK(patient.run_round().duration == std::chrono::hours(1));
  CHECK(values_of(patient.model().at("w")) == Numbers{1.5});

  setup.controller = "{type: fedavg, rounds: 1, wait_for_sites: 10m}";
  CHECK_THROWS_WITH(ControllerKit(setup).run(), doctest::Contains("has waited two days for c"));
  setup.sites[2].lost = true;
  CHECK_THROWS_WITH(ControllerKit(setup).run(), doctest::Contains("c did not come back within 10m"));
}

TEST_CASE("under the controller kit, a masked task gives the mean") {
  ControllerKit kit(three_sites(", secure_aggregation: {threshold: 3}"));
  kit.run();
  CHECK(values_of(kit.model().at("w")) == Numbers{6});
}

}  // namespace muster::test
