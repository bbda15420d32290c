#include "support/check.hpp"
#include "support/federation.hpp"
#include "support/postgres.hpp"

namespace muster::test {
namespace {

struct Feature {
  std::string name;
  Names changes;
};

/// The last two replace what the others change, so they are applied first.
const std::vector<Feature>& features() {
  static const std::vector<Feature> all{
      {"secure", {"server.controllers.0.secure_aggregation={threshold: 3}"}},
      {"privacy", {"site.task_result_filters=[{type: gaussian_dp, clip: 3, noise_multiplier: 1e-6}]"}},
      {"compression", {"compression={task_data: {type: cast}, results: {type: quantize}}"}},
      {"robust", {"server.controllers.0.aggregator={type: median}"}},
      {"edge_rounds", {"server.controllers.0.edge_rounds=1"}},
      {"python", {"site.executors.0={tasks: train, type: python, script: add.py}"}},
      {"boosting",
       {"server.controllers.0={type: boosting, rounds: 100000, params: {max_depth: 2}}",
        "site.executors.0={tasks: 'boost.*', type: boosting, dataset: rows}"}}};
  return all;
}

/// What `job check` says of the pairs that cannot work.
std::string refusal_of(const std::string& first, const std::string& second) {
  const std::map<std::pair<std::string, std::string>, std::string> refusals{
      {{"secure", "compression"}, "rounds in its own way"},
      {{"secure", "robust"}, "needs each one"},
      {{"secure", "edge_rounds"}, "an edge sends the mean"},
      {{"robust", "edge_rounds"}, "an edge sends the mean"},
      {{"privacy", "boosting"}, "cannot protect what boosting asks for"},
      {{"robust", "boosting"}, "unknown option \"aggregator\""},
      {{"edge_rounds", "boosting"}, "unknown option \"edge_rounds\""},
      {{"python", "boosting"}, "no entry of site.executors takes it"}};
  return refusals.contains({first, second}) ? refusals.at({first, second}) : "";
}

/// Two servers, and an edge above two of the four sites.
struct Everything : Federation {
  Everything()
      : Federation(
            {.sites = 4,
             .site_yaml = fmt::format("python: {:?}\nfetch_interval: 100ms\npolicy: {{job_code: allow}}\ndatasets: "
                                      "{{rows: {{format: csv, label: y, train: ../rows.csv}}}}",
                                      python()),
             .server_yaml = "lease: 4s",
             .start = false,
             .via = {{"edge-1", ""}, {"site-1", "edge-1"}, {"site-2", "edge-1"}},
             .servers = 2}) {
    std::string rows = "x,y\n";
    for (int x = 0; x < 50; ++x) rows += fmt::format("{}.5,{}\n", x, x * x % 17);
    write_file(kit("rows.csv"), rows);
    write_file(base / "add.py", std::string(R"(import muster.client as flare
flare.init()
while task := flare.receive():
    flare.send(flare.FLModel(params={"t0": task.params["t0"] + 1}))
)"));
    configure("edge-1", "");
    for (const char* name : {"server", "server-2"}) start(name, flags);
    for (const char* name : {"edge-1", "site-1", "site-2", "site-3", "site-4"}) start(name);
  }

  int await_a_round(const std::string& id) {
    const int before = status(id)["round"];
    const Json now = await(id, "a round commits",
                           [&](const Json& job) { return job["round"] > before || job["state"] == "failed"; });
    REQUIRE_MESSAGE(now["state"] == "running", now.dump());
    return now["round"];
  }

  /// Kills the leader and a site, and then pauses the job to give it an end.
  void run_through_faults(Names changes) {
    const std::string id = submit(base, changes);
    await_a_round(id);
    for (const char* name : {"server", "site-1"}) kill(name);
    start("server", flags);
    start("site-1");
    await_a_round(id);
    const int rounds = Json::parse(admin({"job", "pause", id, "--json"}).out)["round"].get<int>() + 2;
    changes.push_back(fmt::format("server.controllers.0.rounds={}", rounds));
    REQUIRE(admin({"job", "retune", id, "--set", changes.back()}).code == 0);
    REQUIRE(admin({"job", "resume", id}).code == 0);
    REQUIRE(await_end(id)["state"] == "completed");
    const Results results = download(id);
    CHECK(std::ssize(results.rounds) == rounds);
    if (!std::filesystem::exists(results.folder / "model.json")) {
      for (const double value : values_of(results.model().at("t0")))
        CHECK(value == doctest::Approx(rounds).epsilon(1e-3));
      return;
    }
    const std::string calm = submit(base, changes);
    await_end(calm);
    CHECK((read_text(results.folder / "model.json") == read_text(download(calm).folder / "model.json")));
  }

  Names flags{"--store", Postgres::shared().create_database(), "--blobs", folder() / "blobs"};
  std::filesystem::path base = job(R"(name: pair
sites: {min: 4}
server: {controllers: [{type: fedavg, rounds: 100000}]}
site: {executors: [{tasks: train, type: shift, delay: 5ms}]}
)");
};

}  // namespace

TEST_CASE_FIXTURE(
    Everything,
    "each pair of features fails the check with a reason, or works through edges, a cluster, crashes and a pause") {
  for (auto first = features().begin(); first != features().end(); ++first) {
    for (auto second = first + 1; second != features().end(); ++second) {
      INFO(first->name, " with ", second->name);
      Names changes = second->changes;
      changes.insert(changes.end(), first->changes.begin(), first->changes.end());
      if (second->name != "boosting") changes.emplace_back("model={type: zeros, values: 4}");
      if (const std::string refusal = refusal_of(first->name, second->name); refusal.empty()) {
        run_through_faults(changes);
      } else {
        Names command{"job", "check", base};
        for (const std::string& change : changes) command.push_back("--set=" + change);
        CHECK_HAS(muster(command).err, refusal);
      }
    }
  }
  CHECK_FAILS(
      submit(base, {features().back().changes[0], features().back().changes[1], "model={type: zeros, values: 4}"}),
      "boosting grows its own model");
}

}  // namespace muster::test
