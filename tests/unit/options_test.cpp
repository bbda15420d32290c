#include "core/job/job_check.hpp"
#include "core/plugins/catalog.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

template <class T>
T read(const std::string& value, Range range = {}) {
  Setting root = parse_yaml("x: " + value, "f.yml");
  OptionSource source{.folder = "/jobs/a", .confined = true};
  return OptionReader(root, "thing", source).required<T>("x", "help", range);
}

constexpr const char* good_job = R"(name: good
model: {type: zeros, values: 4}
server:
  controllers:
    - type: fedavg
      rounds: 2
site:
  executors:
    - {tasks: [train], type: shift}
)";

JobCheck check(const std::string& from, const std::string& to, const Names& overrides = {}) {
  std::string text = good_job;
  text.replace(text.find(from), from.size(), to);
  Catalog catalog;
  JobSpec job = parse_job(text, "/nowhere", overrides);
  return check_job(job, catalog, false);
}

}  // namespace

TEST_CASE("numbers mean what a person would read") {
  CHECK(read<int>("010") == 10);
  CHECK(read<int>("1e3") == 1000);
  CHECK(read<int>("\"+7\"") == 7);
  CHECK(read<double>("2e-2") == 0.02);
  CHECK(read<bool>("Yes"));
  CHECK(read<Duration>("1.5 m") == Duration(90'000));
  CHECK(read<std::vector<int>>("3") == std::vector{3});
}

TEST_CASE("a wrong value says where it is and what it must be") {
  CHECK_FAILS(read<int>("2.5"), "f.yml:1: \"x\" for thing must be a whole number, not \"2.5\"");
  CHECK_FAILS(read<int>(R"("1\0")"), "\"x\" for thing holds a NUL character, which YAML makes of \\0");
  CHECK_FAILS(read<std::string>(R"("C:\0data")"), "holds a NUL character");
  CHECK_FAILS(read<int>("1.000"), "must be a whole number");
  CHECK_FAILS(read<int>("0", at_least(1)), "must be a whole number of at least 1");
  CHECK_FAILS(read<int>("3000000000"), "must be at most 2147483647");
  CHECK_FAILS(read<double>("0", above(0)), "must be a number above 0");
  CHECK_FAILS(read<double>(".nan"), "must be a number");
  CHECK_FAILS(read<double>("inf"), "must be a number");
  CHECK_FAILS(read<double>("0,5"), "must be a number, not \"0,5\"");
  CHECK_FAILS(read<Duration>("5"), "a duration with a unit");
  CHECK_FAILS(read<std::string>(""), "has no value");
  CHECK_FAILS(read<int>("[1]"), "not a list");
}

TEST_CASE("a job's paths stay inside its folder") {
  CHECK(read<std::filesystem::path>("models/a") == "/jobs/a/models/a");
  CHECK_FAILS(read<std::filesystem::path>("../b"), "inside the job's folder");
  CHECK_FAILS(read<std::filesystem::path>("/etc/hostname"), "inside the job's folder");
}

TEST_CASE("YAML that could be misread is refused") {
  CHECK_FAILS(parse_yaml("a: 1\nb: 2\na: 3", "f.yml"), "f.yml:3: the key \"a\" appears twice");
  CHECK_FAILS(parse_yaml("a: 1\n---\nb: 2", "f.yml"), "f.yml:3: a second YAML document");
  CHECK_FAILS(parse_yaml("a: [1,\nb: {", "f.yml"), "not valid YAML");
  CHECK_FAILS(parse_yaml("a: 1\rb: 2\r", "f.yml"), "bare CR");
  CHECK_FAILS(parse_yaml("a:\xC2\xA0one\nb: 2", "f.yml"), "non-breaking space");
  CHECK_FAILS(parse_yaml("a: 1\nb: c: d", "f.yml"), "f.yml:2: not valid YAML: illegal map value, in: b: c: d");
  CHECK_FAILS(parse_yaml("a: &a [*a]", "f.yml"), "cannot refer to what contains it");
  CHECK_FAILS(parse_yaml(std::string(100, '[') + std::string(100, ']'), "f.yml"), "levels deep");
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n";
  for (int level = 1; level < 12; ++level) {
    laughs += "a" + std::to_string(level) + ": &a" + std::to_string(level) + " [";
    for (int copy = 0; copy < 10; ++copy) laughs += "*a" + std::to_string(level - 1) + ",";
    laughs += "]\n";
  }
  CHECK_FAILS(parse_yaml(laughs, "f.yml"), "too large");
}

TEST_CASE("anchors, merges, a byte-order mark and CRLF read as the plain file does") {
  CHECK(to_yaml(parse_yaml("\xEF\xBB\xBF"
                           "a: &base {x: 1, y: 2}\r\nb: {y: 3, <<: *base}\r\n---\r\n",
                           "f.yml")) == to_yaml(parse_yaml("a: {x: 1, y: 2}\nb: {y: 3, x: 1}", "f.yml")));
}

TEST_CASE("a misspelling in a job gives its line and a suggestion") {
  CHECK_FAILS(check("rounds:", "round:"), "job.yml:6: unknown option \"round\" for fedavg; did you mean \"rounds\"?");
  CHECK_FAILS(check("fedavg", "fedagv"), "job.yml:5: unknown controller \"fedagv\"; did you mean \"fedavg\"?");
  CHECK_FAILS(check("- type:", "- tpye:"),
              "job.yml:5: unknown option \"tpye\" for the controller; did you mean \"type\"?");
  CHECK_FAILS(check("executors", "executers"),
              "job.yml:8: unknown option \"executers\" for site; did you mean \"executors\"?");
  CHECK_FAILS(check("tasks:", "task:"), "job.yml:9: unknown option \"task\" for shift; did you mean \"tasks\"?");
  CHECK_FAILS(check("[train]", "[trian]"), "job.yml:9: nothing hands out the task \"trian\"; did you mean \"train\"?");
  CHECK_FAILS(check("rounds: 2", "rounds: 2\n      evaluate: {tset: {}}"),
              "job.yml:7: unknown option \"tset\" for evaluate; did you mean \"test\"?");
  CHECK_FAILS(check("rounds: 2", "rounds: 2\n      aggregator: {type: avrage}"),
              "job.yml:7: unknown aggregator \"avrage\"; did you mean \"average\"?");
  CHECK_FAILS(check("      rounds: 2\n", ""), "job.yml:5: fedavg needs \"rounds\"");
}

TEST_CASE("a job that cannot work fails its check") {
  CHECK_FAILS(check("model: {type: zeros, values: 4}\n", ""), "fedavg needs the job to have a \"model\"");
  CHECK_FAILS(check("rounds: 2", "rounds: 2\n      evaluate: {test: {}}"),
              "hands out the task \"evaluate\", but no entry");
  CHECK_FAILS(check("site:\n", "site:\n  task_data_filters: [{type: clip, norm: 1}]\n"),
              "clip does not work on task data reaching a site");
  CHECK_FAILS(check("good", "good\nsites: {min: 3, only: [a, b]}"), "needs 3 sites, but \"only\" lists 2");
  CHECK_FAILS(check("{type: zeros, values: 4}", "{file: absent.safetensors}"),
              "job.yml:2: cannot open /nowhere/absent.safetensors");
}

TEST_CASE("a plugin's type is left to the sites, but a near miss of a built-in one is not") {
  CHECK(check("shift", "acme.train, anything: 1").deferred == Names{"acme.train"});
  CHECK_FAILS(check("shift", "shfit"), "did you mean \"shift\"?");
}

TEST_CASE("--set changes and adds values, and its errors name it") {
  CHECK(check("good", "good", {"server.controllers.0.rounds=20", "server.controllers.1={type: cyclic, rounds: 1}"})
            .rounds == 21);
  CHECK_FAILS(check("good", "good", {"server.controllers.0.ruonds=20"}),
              "--set server.controllers.0.ruonds: unknown option \"ruonds\" for fedavg");
  CHECK_FAILS(check("good", "good", {"server.controllers.5.rounds=1"}), "is a list of 1");
  CHECK_FAILS(check("good", "good", {"name.first=1"}), "is a single value");
  CHECK_FAILS(check("good", "good", {"seed"}), "expected PATH=VALUE");
}

TEST_CASE("a checked job has its defaults filled in, and is then the same job") {
  Catalog catalog;
  JobSpec job = parse_job(good_job, "/nowhere", {});
  check_job(job, catalog, true);
  const std::string resolved = to_yaml(*job.root);
  CHECK_HAS(resolved, "type: average");
  CHECK_HAS(resolved, "delay: 0s");
  JobSpec again = parse_job(resolved, "/nowhere", {});
  check_job(again, catalog, true);
  CHECK(to_yaml(*again.root) == resolved);
}

TEST_CASE("a job's needs say which sites are lacking") {
  CHECK(SiteNeeds{.min = 1, .required = {"b"}}.shortfall({"a"}) == "b");
  CHECK(SiteNeeds{.min = 3}.shortfall({"a"}) == "2 more sites (needs 3, has a)");
  CHECK(SiteNeeds{.min = 2, .only = {"a", "b", "c"}}.shortfall({"a"}) == "1 more site of b, c (needs 2, has a)");
  CHECK(SiteNeeds{.min = 1}.shortfall({"a"}).empty());
}

}  // namespace muster::test
