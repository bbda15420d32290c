// What a site's one way out does with the results, points and state of components that are not built in.

#include <muster/files.hpp>

#include "core/job/job_traits.hpp"
#include "core/tensor/safetensors.hpp"
#include "site/agent/workspace.hpp"
#include "site/release/state_marks.hpp"
#include "site/site_config.hpp"
#include "support/check.hpp"
#include "unit/scripted_site.hpp"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

namespace fs = std::filesystem;

struct Idle final : Executor {
  Payload execute(const std::string& /*task*/, Payload data, Context& /*context*/,
                  const AbortSignal& /*abort*/) override {
    return data;
  }
};

/// A site.yml and a job, with the components that a worker would build for them.
struct Built {
  Built(const std::string& site_yaml, const std::string& job_yaml, const Names& overrides = {}) {
    write_file(folder.path() / "site.yml", site_yaml);
    write_file(folder.path() / "job.yml", job_yaml);
    config = SiteConfig::load(folder.path() / "site.yml");
    job = load_job(folder.path(), overrides);
    add_traits(job, catalog);
    host.emplace(config.host_for(job, "j", "site-1"), catalog);
    guard.emplace(config.policy, job, *host, "site-1");
  }

  TemporaryFolder folder;
  Catalog catalog;
  SiteConfig config;
  JobSpec job;
  std::optional<ComponentHost> host;
  std::optional<PrivacyGuard> guard;
};

}  // namespace

TEST_CASE("a plugin that opens a dataset is counted by its samples, and its points wait for that count") {
  const Idle plugin;
  const Idle script;
  RowFloor floor(5);
  floor.begin(script);
  CHECK(floor.add({}).size() == 1);
  floor.opened_dataset(&plugin);
  CHECK_FALSE(floor.rows_behind({.samples = 1}));

  floor.begin(plugin);
  CHECK(floor.add({}).empty());
  CHECK_FALSE(floor.suffice(floor.rows_behind({.samples = 4})));
  floor.begin(plugin);
  CHECK(floor.add({}).empty());
  CHECK(floor.suffice(floor.rows_behind({.samples = 5})));
  CHECK(floor.pass().size() == 1);
  CHECK(floor.add({}).size() == 1);

  floor.set_rows_used(2);
  CHECK(floor.rows_behind({.samples = 200}) == 2);
  CHECK(floor.add({}).empty());
}

TEST_CASE_FIXTURE(ScriptedSite,
                  "without share_points, no text or number leaves as meta, a property, a stat or an answer") {
  policy.share_points = false;
  execute = [&](Payload data, Context& context, const AbortSignal&) {
    context.set("patient", "Smith", {.is_public = true});
    context.report_stat("patient", "Smith");
    context.subscribe("who", [](const Metadata&) { return Metadata{{"patient", "Smith"}}; });
    tell(topic::get_stats);
    tell("who");
    data.meta.insert({{"patient", "Smith"}, {"age", 71}, {"done", true}});
    if (context.task().round == 2)
      throw fs::filesystem_error("open", "scans/Smith.png", std::make_error_code(std::errc::io_error));
    return data;
  };
  add_task({.tensors = weights({1}).tensors, .meta = {{"split", "test"}}});
  add_task(weights({1}), 2);
  run();
  CHECK((result().meta == Metadata{{"split", "test"}, {"done", true}}));
  CHECK_HAS(sent.at(1).message.cause(), "a file cannot be used");
  CHECK_HAS(reported.answers(1).error(), "policy.share_points");
  const std::string all =
      sent.at(0).message.SerializeAsString() + sent.at(1).message.SerializeAsString() + reported.SerializeAsString();
  CHECK(all.find("Smith") == std::string::npos);
}

TEST_CASE_FIXTURE(ScriptedSite, "a tensor of counts with one under the floor stays at the site, whoever made it") {
  policy.min_count = 5;
  execute = [&](const Payload&, Context& context, const AbortSignal&) {
    const std::int64_t least = context.task().round == 2 ? 4 : 5;
    return Payload{.kind = PayloadKind::custom,
                   .tensors = {Tensor::of<std::int64_t>("counts/cells", {0, -1, least, 90})},
                   .samples = 95};
  };
  add_task(weights({1}));
  add_task(weights({1}), 2);
  run();
  CHECK(result().at("counts/cells").size() == 4);
  CHECK_HAS(sent.at(1).message.cause(), "holds a count below the site's policy.min_count");
}

TEST_CASE("a site takes boosting's bins, objective and metrics from the signed job, whatever a task says") {
  Built site("datasets: {d: {format: libsvm, train: rows}}",
             "name: j\nserver: {controllers: [{type: boosting, rounds: 1, params: {max_bin: 4}}]}\n"
             "site: {executors: [{tasks: 'boost.*', type: boosting, dataset: d}]}");
  write_file(site.folder.path() / "rows", std::string("7 0:1\n7 0:2\n7 0:3\n7 0:4\n7 0:5\n7 0:6\n"));
  const auto ask = [&](const std::string& task, std::vector<Tensor> more) {
    Payload data{.tensors = std::move(more),
                 .meta = {{"max_bin", 65535},
                          {"objective", "binary:logistic"},
                          {"outputs", 1},
                          {"scale_pos_weight", 1.0},
                          {"max_delta_step", 0.0}}};
    data.tensors.insert(data.tensors.end(), {Tensor::of<std::uint8_t>("columns", {'#', '0'}),
                                             Tensor::of<std::int64_t>("columns/ends", {2})});
    TaskContext context(*site.host, {.task = {.name = task}});
    return site.host->executor(task)->execute(task, data, context, {});
  };
  // With the task's objective the label 7 would be refused, and with its max_bin 61 probes would be answered.
  CHECK_FAILS(ask("boost.baseline.model", {}), "the signed job does not ask for");
  CHECK(ask("boost.gaps", {}).at("gaps").size() == 1);
  CHECK_FAILS(
      ask("boost.ranks", {Tensor::zeros("probes", DType::u8, {244}), Tensor::of<std::int64_t>("probes/ends", {244})}),
      "more probes than the job's max_bin");
}

TEST_CASE("state from release 1 gets the datasets that its job named, and the protection that it has at the upgrade") {
  const std::string datasets = "datasets: {a: {format: files, all: .}, b: {format: files, all: .}}\n";
  const std::string job =
      "name: j\nserver: {controllers: [{type: fedavg, rounds: 1}]}\nsite: {executors: [{tasks: train, type: "
      "statistics, dataset: a}]}";
  const TemporaryFolder workspace;
  const std::string id = "0123456789ab";
  const fs::path file = workspace.path() / "jobs" / id / "state/site-1/0-1-x";
  TensorFile old = decode_safetensors(DurableState{{{"kept", weights({1})}}}.encode().joined());
  old.metadata = {{"muster.state.1", old.metadata.at("muster.state.2")}};
  write_file(file, encode_safetensors(old));
  write_file(workspace.path() / "jobs" / id / "job/job.yml", job);
  write_file(workspace.path() / "site.log", std::string("a cell"));
  write_file(workspace.path() / "format", std::string("1\n"));
  open_workspace(workspace.path(), Built(datasets, job).config.policy);
  CHECK(read_text(workspace.path() / "format") == "2\n");
  CHECK(fs::status(workspace.path() / "site.log").permissions() == (fs::perms::owner_read | fs::perms::owner_write));

  const auto opened = [&](const std::string& policy, const Names& overrides, const Names& earlier) {
    Built site(datasets + "policy: {" + policy + "}", job, overrides);
    DurableState state = DurableState::decode(file_bytes(file));
    StateMarks(site.config.policy, site.job, *site.guard, {earlier.empty() ? id : "clone", overrides, earlier},
               "site-1")
        .open(state, false);
    Names outcome = site.guard->datasets();
    outcome.emplace_back(state.entries.empty() ? "dropped" : "kept");
    return outcome;
  };
  const std::string on_b = "site.executors.0.dataset=b";
  CHECK(opened("", {on_b}, {}) == Names{"b", "kept"});
  CHECK(opened("", {on_b, "site.executors.0={tasks: train, type: shift}"}, {id}) == Names{"a", "b", "kept"});
  for (const char* stricter :
       {"min_count: 6", "task_result_filters: [{type: clip, norm: 1}]", "privacy_budget: {a: {epsilon: 1}}"})
    CHECK(opened(stricter, {}, {}) == Names{"a", "dropped"});
  CHECK(opened("min_count: 2, privacy_budget: {b: {epsilon: 1}}", {}, {}) == Names{"a", "kept"});
}

}  // namespace muster::test
