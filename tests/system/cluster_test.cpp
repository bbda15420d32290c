#include <csignal>

#include "store/sql.hpp"
#include "support/check.hpp"
#include "support/federation.hpp"
#include "support/postgres.hpp"
#include "wire/messages.pb.h"
#include "wire/routes.hpp"

namespace muster::test {
namespace {

constexpr std::chrono::seconds lease(3);

/// Sites keep a count in their durable state and the server an optimizer's moments, so that a round that is lost or
/// repeated changes the model. It is too large to lie in a record, or to come to a follower with each task.
std::string stateful_job(int rounds) {
  std::string job = fmt::format(R"(name: stateful
sites: {{min: 6}}
model: {{type: zeros, values: 50000}}
server: {{controllers: [{{type: fedavg, rounds: {}, server_optimizer: {{type: adam, lr: 0.1}}}}]}}
site:
  executors:
    - {{tasks: train, sites: site-6, type: shift, add: 0.3, delay: 250ms}}
    - {{tasks: train, sites: site-5, type: probe.counter}}
)",
                                rounds);
  for (int site = 1; site <= 4; ++site)
    job += fmt::format("    - {{tasks: train, sites: site-{0}, type: probe.pull, number: {0}}}\n", site);
  return job;
}

std::string undisturbed_model(int rounds) {
  return Federation({.sites = 6}).run_job(stateful_job(rounds), {"site.executors.0.delay=0s"}).model_bytes();
}

struct Cluster : Federation {
  Cluster()
      : Federation({.sites = 6,
                    .site_yaml = "fetch_interval: 200ms\nstall_timeout: 2s",
                    .server_yaml = "lease: 3s",
                    .start = false,
                    .servers = 3}) {}

  void serve(const Names& servers) {
    for (const std::string& name : servers) start(name, flags);
  }
  void begin() {
    for (int site = 1; site <= 6; ++site) start(fmt::format("site-{}", site));
    id = submit(job(stateful_job(10'000)));
    await_round(2);
  }
  /// Until that round is committed, and site-6 is in the middle of the next.
  void await_round(int round) {
    await(id, "the job goes on", [&](const Json& job) {
      return job["round"] >= round && job["tasks"].contains("site-6") && job["tasks"]["site-6"]["fetched"] == true;
    });
  }
  void await_progress() { await_round(status(id)["round"].get<int>() + 1); }
  Json server(const std::string& name) {
    for (const Json& one : ask(route::servers))
      if (one["name"] == name || one["role"] == name) return one;
    return {};
  }
  /// The job runs for as long as the disturbances take, and a few rounds more.
  void check_result() {
    const int rounds = Json::parse(admin({"job", "pause", id, "--json"}).out)["round"].get<int>() + 3;
    REQUIRE(admin({"job", "retune", id, "--set", fmt::format("server.controllers.0.rounds={}", rounds)}).code == 0);
    REQUIRE(admin({"job", "resume", id}).code == 0);
    CHECK(await_end(id)["state"] == "completed");
    const Results results = download(id);
    CHECK((results.model_bytes() == undisturbed_model(rounds)));
    REQUIRE(results.rounds.size() == rounds);
    for (int round = 1; const Json& attempt : results.rounds) {
      CHECK(attempt["round"] == round++);
      CHECK(attempt["result"] == "ok");
      CHECK(attempt["requests"]["result"]["accepted"] == 6);
    }
  }

  Names flags{"--store", Postgres::shared().create_database(), "--blobs", folder() / "blobs"};
  std::string id;
};

struct ThreeServers : Cluster {
  ThreeServers() {
    serve({"server", "server-2", "server-3"});
    begin();
  }
};

}  // namespace

TEST_CASE_FIXTURE(ThreeServers, "sites spread over the servers, and the job outlives its leader and then a follower") {
  for (const Json& one : ask(route::servers)) CHECK(one["sites"] == 2);
  CHECK(std::ranges::count_if(ask(route::servers), [](const Json& one) { return one["role"] == "follower"; }) == 2);
  CHECK(status(id)["state"] == "running");
  kill("server");
  CHECK_HAS(admin({"server", "list"}).out, "leader");
  CHECK(server("server")["state"] == "lost");
  await_progress();
  kill(server("follower")["name"]);
  await_progress();
  serve({"server"});
  check_result();
  for (const char* name : {"server", "server-2", "server-3"})
    CHECK(log(name).find(Postgres::password) == std::string::npos);
}

TEST_CASE_FIXTURE(ThreeServers, "a leader that was frozen past its lease wakes up as a follower, and changes nothing") {
  process("server").signal(SIGSTOP);
  wait_until("another leads", [&] { return server("leader")["name"] != "server"; });
  await_progress();
  process("server").signal(SIGCONT);
  await_log("server", "following server-");
  check_result();
  CHECK(log("server").find("has failed") == std::string::npos);
}

TEST_CASE_FIXTURE(ThreeServers,
                  "while the database is down the servers turn requests away, and the job goes on when it returns") {
  for (int outage = 0; outage < 2; ++outage) {
    Postgres::shared().crash();
    wait_until("the servers turn requests away", [&] {
      try {
        return Client(Kit::load(kit("admin"))).call(route::jobs, {}).empty();
      } catch (const NetworkError& error) {
        return std::string(error.what()).find("cannot reach the database") != std::string::npos;
      }
    });
    if (outage == 1) std::this_thread::sleep_for(lease);
    Postgres::shared().start();

    await_progress();
  }
  check_result();
}

TEST_CASE_FIXTURE(Cluster, "going from one server to three and back fails no round") {
  serve({"server"});
  begin();
  CHECK_HAS(admin({"server", "drain", "server"}).err, "is the last server that is serving");
  serve({"server-2", "server-3"});
  CHECK_HAS(admin({"server", "drain", "sever-2"}).err, "did you mean \"server-2\"");
  CHECK_HAS(admin({"server", "drain", "server-2"}, "lead").err, "may not use");
  for (const char* name : {"server-2", "server"}) {
    const int before = status(id)["round"];
    CHECK(admin({"server", "drain", name}).code == 0);
    CHECK(process(name).wait().ok());
    CHECK(server(name)["state"] == "stopped");
    CHECK(status(id)["round"] > before);
  }
  CHECK(server("leader")["name"] == "server-3");
  check_result();
}

TEST_CASE_FIXTURE(
    Cluster, "a paused job moves from SQLite to PostgreSQL, and from there through a backup, with the same model") {
  start("server");
  begin();
  REQUIRE(admin({"job", "pause", id}).code == 0);

  REQUIRE(admin({"cert", "revoke", "member", "--force"}).code == 0);
  Names migrate{"server", "migrate", "--workspace", kit("server") / "workspace"};
  migrate.insert(migrate.end(), flags.begin(), flags.end());
  CHECK_HAS(muster(migrate).err, "another server is using");
  stop("server");
  CHECK_HAS(muster(migrate).out, "copied 1 job;");
  CHECK_HAS(muster(migrate).err, "has jobs already");
  CHECK_HAS(muster({"server", "start", "--kit", kit("server")}).err, "has moved to a cluster");
  std::filesystem::remove_all(kit("server") / "workspace");

  Postgres::shared().run("pg_dump", {"--format=custom", "--file", folder() / "dump", flags[1]});
  flags[1] = Postgres::shared().create_database();
  Postgres::shared().run("pg_restore", {"--dbname", flags[1], folder() / "dump"});
  serve({"server-2", "server"});
  CHECK_HAS(admin({"job", "list"}, "member").err, "was revoked");
  REQUIRE(admin({"job", "resume", id}).code == 0);
  check_result();
}

TEST_CASE_FIXTURE(Cluster, "a server that has lost the shared folder leaves the lease to the others") {
  serve({"server"});
  std::filesystem::create_directory_symlink(folder() / "blobs", folder() / "link");
  start("server-2", {flags[0], flags[1], flags[2], folder() / "link"});
  std::filesystem::remove(folder() / "link");
  stop("server");
  await_log("server-2", "is not the folder that goes with");
  serve({"server-3"});
  CHECK(server("leader")["name"] == "server-3");
}

TEST_CASE_FIXTURE(Cluster, "a drain waits while the only other server is dead") {
  serve({"server", "server-2"});
  kill("server-2");
  Client(Kit::load(kit("admin"))).call(route::drain, {[] {
                                         proto::JobRequest request;
                                         request.set_name("server");
                                         return request.SerializeAsString();
                                       }()});
  wait_until("the other is lost", [&] { return server("server-2")["state"] == "lost"; });
  CHECK(server("server")["state"] == "draining");
  serve({"server-3"});
  CHECK(process("server").wait().ok());
}

TEST_CASE_FIXTURE(Cluster, "a database that stalls, or refuses commits, uses up no round, and the log says why") {
  serve({"server"});
  start("site-1");
  id = submit(job(simple_job("type: shift, delay: 4s", 1)),
              {"server.controllers.0.round_timeout=6s", "server.controllers.0.on_failed_round=skip"});
  await_running(id, 1);
  const auto database = connect_postgres(flags[1]);
  const auto signal_backends =
      [&, backends = database->run("SELECT pid::bigint FROM pg_stat_activity WHERE datname = current_database() AND "
                                   "pid != pg_backend_pid() AND backend_type = 'client backend'",
                                   {})](int number) {
        for (const SqlRow& row : backends) ::kill(static_cast<pid_t>(std::get<std::int64_t>(row[0])), number);
      };
  database->script("ALTER TABLE checkpoints ADD CONSTRAINT no_room CHECK (sequence < 1) NOT VALID");
  signal_backends(SIGSTOP);
  await_log("server", "ran out of its round_timeout");
  signal_backends(SIGCONT);
  await_log("server", "violates check constraint \"no_room\"");
  database->script("ALTER TABLE checkpoints DROP CONSTRAINT no_room");
  CHECK(await_end(id)["state"] == "completed");
  const Results results = download(id);
  CHECK(results.rounds.size() == 1);
  CHECK(values_of(results.model().at("t0")).at(0) == 1);
}

TEST_CASE("edges, secure aggregation and a site's limits work through followers") {
  Federation federation(
      {.sites = 4, .start = false, .via = {{"edge-1", ""}, {"site-1", "edge-1"}, {"site-2", "edge-1"}}, .servers = 2});
  // Nobody dials the leader.
  for (const char* name : {"edge-1", "site-3", "site-4"}) {
    std::string text = read_text(federation.kit(name) / "kit.yml");
    const std::string port = std::to_string(federation.port());
    write_file(federation.kit(name) / "kit.yml",
               text.replace(text.find(port), port.size(), std::to_string(Listener({"127.0.0.1"}, 0).port())));
  }
  const Names flags{"--store", Postgres::shared().create_database(), "--blobs", federation.folder() / "blobs"};
  for (const char* name : {"server", "server-2"}) federation.start(name, flags);
  for (const char* name : {"edge-1", "site-1", "site-2", "site-3", "site-4"}) federation.start(name);
  for (const char* option : {"quorum=all", "secure_aggregation={threshold: 3}"}) {
    const Results results =
        federation.run_job(simple_job("type: shift", 4, 2, 100'000), {fmt::format("server.controllers.0.{}", option)});
    CHECK(values_of(results.model().at("t0")).back() == doctest::Approx(2));
    CHECK(results.rounds.back()["bytes"]["down"] >= 3 * 400'000);
  }
  CHECK(federation.ask(route::servers).at(1)["sites"] == 3);
  CHECK(federation.admin({"site", "disable", "site-3"}).code == 0);
  federation.await_log("site-3", "site-3 is disabled");
  CHECK_FAILS(Client(Kit::load(federation.kit("site-4"))).call(route::jobs, {}), "site-4, whose role is site, may not");
}

TEST_CASE("a wrong store is refused with its cause, and never with its password") {
  const Federation federation({.sites = 1, .start = false});
  for (const auto& [url, cause] : {std::pair{"mysql://u:hunter2@127.0.0.1/d", "must be a URL"},
                                   {"postgresql://u:hunter2%zz@127.0.0.1/d", "is malformed"},
                                   {"postgresql://u:x@hunter2@127.0.0.1/d", "as %40"},
                                   {"postgresql://u:x/hunter2@127.0.0.1/d", "as %2F"}}) {
    const Ran ran =
        muster({"server", "start", "--kit", federation.kit("server"), "--store", url, "--blobs", federation.folder()});
    CHECK(ran.code == 2);
    CHECK_HAS(ran.err, cause);
    CHECK(ran.err.find("hunter2") == std::string::npos);
  }
}

}  // namespace muster::test
