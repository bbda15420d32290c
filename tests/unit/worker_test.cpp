#include <latch>
#include <thread>

#include "support/check.hpp"
#include "unit/scripted_site.hpp"

namespace muster::test {

TEST_CASE_FIXTURE(ScriptedSite, "the wait of a try_again replaces the fetch interval for one turn") {
  replies.emplace_back().reply.mutable_try_again()->set_wait_ms(70);
  replies.emplace_back().reply.mutable_try_again();
  replies.emplace_back().reply.mutable_try_again()->set_wait_ms(0);
  add_task();
  run();
  CHECK(pauses == std::vector<std::int64_t>{70, fetch_interval.count(), 0});
  CHECK(sent.size() == 1);
}

TEST_CASE("end_run fires once when aborts race the natural end") {
  for (int turn = 0; turn < 100; ++turn) {
    ScriptedSite site;
    std::latch last_fetch(3);
    site.before_fetch = [&] { last_fetch.arrive_and_wait(); };
    {
      const auto end_it = [&] {
        last_fetch.arrive_and_wait();
        site.tell("end_run");
        site.worker.end_runs();
      };
      const std::jthread admin(end_it);
      const std::jthread watchdog(end_it);
      site.run();
    }
    CHECK(site.events == Names{"about_to_start_run", "start_run", "about_to_end_run", "end_run"});
  }
}

TEST_CASE_FIXTURE(ScriptedSite, "end_run reaches a busy site, which aborts its task and sends nothing") {
  std::latch busy(1);
  execute = [&](Payload data, Context& context, const AbortSignal& abort) {
    busy.count_down();
    CHECK(abort.wait_for(std::chrono::minutes(1)));
    CHECK(context.run_abort().triggered());
    CHECK(worker.held_up_since().has_value());
    return data;
  };
  add_task();
  {
    const std::jthread agent([&] {
      busy.wait();
      tell("end_run");
    });
    run();
  }
  CHECK(sent.empty());
  CHECK(Names(events.begin() + 4, events.end()) ==
        Names{"before_task_execution", "abort_task", "about_to_end_run", "end_run"});
}

TEST_CASE_FIXTURE(ScriptedSite, "a run whose start fails still ends, once") {
  listen = [](Event event, Context&) {
    if (event == Event::start_run) throw Error("no database");
  };
  add_task();
  run();
  CHECK(sent.empty());
  CHECK(reported.leaves(0).cause() == "no database");
  CHECK(events == Names{"about_to_start_run", "start_run", "fatal_system_error", "about_to_end_run", "end_run"});
}

TEST_CASE_FIXTURE(ScriptedSite, "a busy site answers get_stats and its plugins' topics") {
  execute = [&](Payload data, Context& context, const AbortSignal&) {
    context.report_stat("batches", 12);
    context.report_progress(0.25);
    context.subscribe("acme.ping", [](const Metadata&) { return Metadata{{"pong", true}}; });
    for (const char* topic : {"get_stats", "acme.ping", "acme.other"}) tell(topic);
    return data;
  };
  add_task();
  run();
  CHECK((decode_entries(reported.answers(0).body()) == Metadata{{"job", "j"},
                                                                {"task", "train"},
                                                                {"round", 1},
                                                                {"status", "running"},
                                                                {"progress", 0.25},
                                                                {"tasks_done", 0},
                                                                {"batches", 12}}));
  CHECK(get<bool>(decode_entries(reported.answers(1).body()), "pong"));
  CHECK_HAS(reported.answers(2).error(), "acme.other");
}

TEST_CASE_FIXTURE(ScriptedSite, "a repeated key is answered from the cache, unless the server refused that answer") {
  double runs = 10;
  execute = [&](const Payload&, Context&, const AbortSignal&) { return weights({++runs}); };
  for (int copy = 0; copy < 3; ++copy) add_task().set_key("same");
  replies.back().reply.mutable_task()->set_rerun(true);
  run();
  CHECK(values_of(result(1).at("w")) == Numbers{11});
  CHECK(sent.at(1).message.assignment() == 2);
  CHECK(values_of(result(2).at("w")) == Numbers{12});
}

TEST_CASE_FIXTURE(ScriptedSite, "saved state counts only once the server hands its version back") {
  execute = [](const Payload&, Context& context, const AbortSignal&) {
    const std::int64_t count = context.load_state("count").value_or(Payload{.samples = 0}).samples + 1;
    if (context.task().round < 4) context.save_state("count", {.samples = count});
    return weights({0}, count);
  };
  // The server commits the first result and the third, and drops the second.
  const std::vector<int> rounds{1, 2, 2, 4};
  const std::vector<int> follows{0, 0, 0, 2};
  before_fetch = [&] {
    if (sent.size() == rounds.size()) return;
    proto::Task& task = add_task(weights({0}), rounds[sent.size()]);
    if (!sent.empty()) task.set_state(sent.at(follows[sent.size()]).message.state());
    task.set_committed_state(task.state());
  };
  run();
  CHECK(std::vector{result(0).samples, result(1).samples, result(2).samples, result(3).samples} ==
        std::vector<std::int64_t>{1, 2, 2, 3});
  CHECK(sent.at(3).message.state() == sent.at(2).message.state());
  CHECK(std::distance(std::filesystem::directory_iterator(folder.path()), {}) == 1);
}

TEST_CASE_FIXTURE(ScriptedSite, "exclude keeps a site's own values from round to round, as weights or as differences") {
  bool as_difference = false;
  SUBCASE("weights") {}
  SUBCASE("differences") { as_difference = true; }
  Numbers seen;
  execute = [&](const Payload& data, Context&, const AbortSignal&) {
    seen.push_back(values_of(data.at("w"))[0]);
    const Payload next = weights({seen.back() + 1});
    return as_difference ? to_difference(data, next) : next;
  };
  before_fetch = [&] {
    if (sent.size() < 3)
      add_task(weights({10}), static_cast<int>(sent.size()) + 1)
          .set_state(sent.empty() ? "" : sent.back().message.state());
  };
  run("{type: exclude, tensors: [w]}");
  CHECK(seen == Numbers{10, 11, 12});
  CHECK(result(2).tensors.empty());
  CHECK(result(2).withheld == Names{"w"});
}

}  // namespace muster::test
