#include "support/chaos.hpp"

#include <csignal>
#include <random>
#include <thread>

namespace muster::test {
namespace {

void kill_one(Federation& federation, int sites, std::mt19937& random) {
  const unsigned kind = random() % 3;
  const std::string victim = kind == 0 ? "server" : fmt::format("site-{}", 1 + (random() % sites));
  if (kind < 2) {
    federation.kill(victim);
    return federation.start(victim);
  }
  std::vector<int> workers;
  wait_until("there is a worker", [&] { return !(workers = children_of(federation.process(victim).id())).empty(); });
  kill(workers.front(), SIGKILL);
}

}  // namespace

Results kill_during(Federation& federation, const std::string& job, int sites, int kills, unsigned seed) {
  const std::string id = federation.submit(federation.job(job));
  const auto await_commit = [&] {
    const int round = federation.status(id)["round"];
    const Json status = federation.await(
        id, "a round commits", [&](const Json& now) { return now["round"] > round || now["state"] == "failed"; });
    if (status["state"] == "failed") throw Error(status.dump());
    return status["round"].get<int>();
  };
  std::mt19937 random(seed);
  while (kills > 0) {
    await_commit();
    for (unsigned burst = 1 + (random() % 2); burst > 0 && kills > 0; --burst, --kills) {
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 40'000));
      kill_one(federation, sites, random);
    }
  }
  await_commit();
  federation.admin({"job", "abort", id});
  return federation.download(id);
}

std::pair<Results, Results> run_with_kills(Federation& federation, int sites, int kills, unsigned seed) {
  // The model is too large to lie in the database, so that kills also land between its file and its commit.
  const std::string job = simple_job("type: probe.counter, delay: 10ms", sites, 1'000'000, 50'000);
  Results disturbed = kill_during(federation, job, sites, kills, seed);
  federation.await_sites(sites);
  const std::string calm = federation.submit(
      federation.job(job),
      {"server.controllers.0.rounds=" + disturbed.summary["rounds"].dump(), "site.executors.0.delay=0s"});
  federation.await_end(calm);
  return {std::move(disturbed), federation.download(calm)};
}

}  // namespace muster::test
