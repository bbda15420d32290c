// What a year's worth of jobs costs the commands that have nothing to do with them.

#include <fmt/format.h>

#include "bench/figures.hpp"
#include "store/store.hpp"

namespace muster::bench {
namespace {

/// A server with this many jobs that have ended, and this many that wait for a site which never comes.
struct AgedServer {
  AgedServer(int ended, int queued) {
    federation.run_job(test::simple_job("type: shift", 4));
    federation.submit(federation.job(test::simple_job("type: shift", 5)));
    federation.stop("server");
    {
      const auto store = open_sqlite_store(federation.kit("server") / "workspace/muster.db");
      std::vector<proto::JobRecord> jobs = store->jobs();
      const Store::Start history{store->checkpoints(jobs[0].id()).back(), store->attempts(jobs[0].id(), 0, 1)};
      // Both servers' latest jobs are of the same kinds, so that their first pages are alike.
      for (int number = 2; number < ended + queued; ++number) {
        const bool waits = number < queued - 10 || number >= ended + queued - 10;
        jobs[waits ? 1 : 0].set_id(fmt::format("{:012x}", number));
        store->add_job(jobs[waits ? 1 : 0], waits ? nullptr : &history);
      }
    }
    federation.start("server");
    federation.await_sites(4);
  }

  double list() const {
    return fastest(30, [this] { federation.admin({"job", "list"}); });
  }
  /// The three requests that the page makes.
  double first_page() {
    return fastest(30, [this] {
      for (const auto path : {route::servers, route::sites, route::jobs}) federation.ask(path);
    });
  }
  double round() {
    return seconds_per_round(federation.run_job(test::simple_job("type: shift", 4, 1500, 10'000)), 200);
  }

  test::Federation federation{{.sites = 4}};
};

}  // namespace

void long_queue() {
  AgedServer few(90, 10);
  AgedServer many(20'000, 2000);
  const auto compare = [&](const std::string& what, const auto& measure) {
    double least_few = HUGE_VAL;
    double least_many = HUGE_VAL;
    for (int turn = 0; turn < 3; ++turn) {
      least_few = std::min(least_few, std::invoke(measure, few));
      least_many = std::min(least_many, std::invoke(measure, many));
    }
    show(what + ", with 100 jobs", least_few * 1000, "ms");
    hold("the same with 20,000 stored and 2,000 queued, over that", least_many / least_few, "x", 1.5);
  };
  compare("`job list`", &AgedServer::list);
  compare("the dashboard's first page", &AgedServer::first_page);
  compare("a round of 10,000 values, 4 sites", &AgedServer::round);
}

}  // namespace muster::bench
