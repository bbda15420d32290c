#include <thread>

#include "rounds/attempt_journal.hpp"
#include "rounds/scripted_job.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

using std::chrono::hours;
using std::chrono::minutes;

/// Time passes only while the loop waits, and the sites act just then.
struct TimedJob : ScriptedJob, Timekeeper {
  TimedJob() : ScriptedJob(false) {}

  Instant now() const override { return time; }
  void wait_until(Instant deadline) override {
    meanwhile();
    roster.sweep();
    if (!broker.await_news({}, {})) time = deadline;
  }

  void answer(const std::string& site) {
    send_heartbeat(roster, site);
    if (const Fetched fetched = fetch_from(broker, site); fetched.reply.has_task()) deliver_to(broker, echo(fetched));
  }

  std::function<void()> meanwhile = [] {};
};

Task some_task(bool collect_late = false) {
  return {.name = "work", .data = weights({1}), .collect_late = collect_late};
}

}  // namespace

TEST_CASE_FIXTURE(TimedJob, "a controller's wait takes just as long as it asks") {
  for (const Duration asked : {Duration(10), Duration(251), Duration(0)}) {
    ++round_count;
    script = [&](Round& round) {
      const Instant began = time;
      round.wait(asked, "");
      CHECK((time - began == asked));
    };
    run(*this);
  }
  CHECK(history.size() == 4);
}

TEST_CASE_FIXTURE(TimedJob, "a failed round is tried again or skipped, until too many fail in a row") {
  round_count = 9;
  script = [](Round& round) {
    if (round.number() != 2 && (round.number() > 1 || round.context().task().attempt == 1))
      throw RoundFailed("no luck");
  };
  SUBCASE("tried again") {
    CHECK_FAILS(run(*this), "no luck (3 failures in a row)");
    CHECK(history == Names{"attempt 1 at round 1 failed", "round 1 committed", "round 2 committed",
                           "attempt 1 at round 3 failed", "attempt 2 at round 3 failed",
                           "attempt 3 at round 3 failed"});
  }
  SUBCASE("skipped") {
    round_policy.skip_failed = true;
    CHECK_FAILS(run(*this), "no luck (3 failures in a row)");
    CHECK(history == Names{"round 1 skipped", "round 2 committed", "round 3 skipped", "round 4 skipped",
                           "attempt 1 at round 5 failed"});
  }
}

TEST_CASE_FIXTURE(TimedJob,
                  "a site that is upgraded an hour late costs only the wait, where a lost one fails the job") {
  round_policy.wait_for_sites = minutes(1);
  script = [](Round& round) { round.broadcast(some_task()).require_ok(); };
  const Instant upgrade = time + hours(1);
  bool tries_again = true;
  meanwhile = [&] {
    answer("a");
    answer("b");
    if (time >= upgrade) return answer("c");
    if (tries_again) roster.refuse_protocol("c", protocol_version - 1);
  };
  SUBCASE("it keeps trying with its old version") {
    run(*this);
    CHECK(history == Names{"round 1 committed"});
    CHECK((time - upgrade < std::chrono::seconds(1)));
    CHECK(roster.version_conflict("c").empty());
  }
  SUBCASE("it is gone") {
    tries_again = false;
    CHECK_FAILS(run(*this), "c did not come back within 1m (wait_for_sites)");
  }
}

TEST_CASE_FIXTURE(TimedJob, "a late result reaches a later round, unless its own attempt has failed") {
  round_count = 3;
  std::vector<Fetched> slow;
  meanwhile = [&] {
    answer("a");
    if (Fetched fetched = fetch_from(broker, "b"); fetched.reply.has_task()) slow.push_back(std::move(fetched));
  };
  script = [&](Round& round) {
    if (round.number() == 1) round.broadcast(some_task(true), {.min_responses = 1}).require_ok();
    if (round.number() == 1 && round.context().task().attempt == 1) throw RoundFailed("no luck");
    if (round.number() < 3) return;
    CHECK_FALSE(deliver_to(broker, echo(slow.front())));
    CHECK(deliver_to(broker, echo(slow.back())));
    round.wait(Duration(1), "");
  };
  run(*this);
  CHECK(late == Names{"b of round 1"});
}

TEST_CASE_FIXTURE(TimedJob, "a late result counts for a round only if it is aggregated") {
  const Result result{.site = "b", .payload = weights({1})};
  for (const bool used : {false, true}) {
    AttemptJournal journal(*this);
    journal.offered("b", "work", false);
    journal.answered(result, true);
    if (used) journal.aggregated(result);
    proto::RoundRecord record;
    journal.write(record, {}, {});
    CHECK(record.sites(0).status() == (used ? "ok" : "late"));
    CHECK(record.sites(0).trained() == used);
  }
}

TEST_CASE("sites, an admin and the controller can all be at work on one job at once") {
  ScriptedJob job(true);
  job.round_count = 200;
  job.round_policy.max_failed_rounds = 1000;
  std::size_t results = 0;
  job.script = [&](Round& round) {
    round.broadcast(some_task(true), {.min_responses = 1}).require_ok();
    round.send(some_task()).require_ok();
    results += round.broadcast(some_task()).results.size();
  };
  std::stop_source cancel;
  std::vector<std::jthread> others;
  others.reserve(job.sites.size() + 1);
  for (const std::string& site : job.sites)
    others.emplace_back([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        send_heartbeat(job.roster, site);
        if (const Fetched fetched = fetch_from(job.broker, site, Duration(1000), stop); fetched.reply.has_task())
          deliver_to(job.broker, echo(fetched));
      }
    });
  others.emplace_back([&](const std::stop_token& stop) {
    while (!AbortSignal(stop).wait_for(Duration(1))) {
      job.signals.waiting_for();
      job.roster.sweep();
    }
  });
  RealTime time(job.broker, cancel.get_token());
  job.run(time, cancel.get_token());
  CHECK(results == 600);

  // Another thread fails an attempt that waits, and then stops the job.
  job.round_count = 201;
  job.script = [&](Round& round) {
    const bool first = round.context().task().attempt == 1;
    const std::jthread admin([&] { first ? job.signals.raise_task_error("no luck") : void(cancel.request_stop()); });
    round.wait(hours(1), "");
  };
  CHECK_THROWS_AS(job.run(time, cancel.get_token()), RoundCancelled);
  CHECK(job.history.back() == "attempt 1 at round 201 failed");
}

}  // namespace muster::test
