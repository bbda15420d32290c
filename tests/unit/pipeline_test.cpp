#include "support/check.hpp"
#include "unit/scripted_site.hpp"

namespace muster::test {
namespace {

/// The events of a run with one task that gets through its first `steps` events.
Names run_with(std::ptrdiff_t steps, const Names& then = {}) {
  const Names task{"before_task_data_filter", "after_task_data_filter",    "before_task_execution",
                   "after_task_execution",    "before_task_result_filter", "after_task_result_filter"};
  Names events{"about_to_start_run", "start_run"};
  events.insert(events.end(), task.begin(), task.begin() + steps);
  events.insert(events.end(), then.begin(), then.end());
  events.insert(events.end(), {"before_send_task_result", "after_send_task_result", "about_to_end_run", "end_run"});
  return events;
}

Payload throwing(const Payload& /*payload*/, Context& /*context*/) { throw std::runtime_error("it broke"); }

}  // namespace

TEST_CASE_FIXTURE(ScriptedSite,
                  "a task passes its data filter, executor and result filter, with every event in order") {
  const auto append = [](float digit) {
    return [digit](Payload payload, Context&, auto&&...) {
      float& value = payload.tensors.at(0).mutable_values<float>()[0];
      value = (value * 10) + digit;
      return payload;
    };
  };
  data_filter = append(2);
  execute = append(3);
  result_filter = [&](Payload payload, Context& context) {
    CHECK(values_of(context.task_data()->at("w")) == Numbers{1});
    return append(4)(std::move(payload), context);
  };
  add_task();
  run();
  CHECK(status() == "ok");
  CHECK(values_of(result().at("w")) == Numbers{1234});
  CHECK(events == run_with(6));
}

TEST_CASE_FIXTURE(ScriptedSite,
                  "each failure is sent with its status and cause and no tensors, after the events up to it") {
  Payload data = weights({1});
  data.cookies["ticket"] = "A7";
  proto::Task& task = add_task(data);
  std::string expected;
  std::string cause;
  int steps = 0;
  const auto expect = [&](const char* status, const char* words, int events_before = 0) {
    std::tie(expected, cause, steps) = std::tuple(status, words, events_before);
  };

  SUBCASE("tensors that are not safetensors") {
    replies.back().tensors = Bytes::copy_of(std::string(task.size(), 'x'));
    expect("bad_task_data", "not valid safetensors");
  }
  SUBCASE("tensors of another size than announced") {
    task.set_size(3);
    expect("bad_task_data", "announces 3 bytes");
  }
  SUBCASE("no peer context") {
    task.clear_peer();
    expect("missing_peer_context", "where it comes from");
  }
  SUBCASE("a sender other than the certificate's") {
    task.mutable_peer()->set_sender("someone");
    expect("bad_peer_context", "claims to come from \"someone\"");
  }
  SUBCASE("a property with no value") {
    task.mutable_peer()->add_properties()->set_key("hollow");
    expect("bad_peer_context", "\"hollow\" has no value");
  }
  SUBCASE("another job's task") {
    task.mutable_peer()->set_job("k");
    expect("run_mismatch", "belongs to job k");
  }
  SUBCASE("no executor") {
    task.set_name("dance");
    expect("task_unknown", "\"dance\"");
  }
  SUBCASE("a data filter throws") {
    data_filter = throwing;
    expect("task_data_filter_error", "it broke", 1);
  }
  SUBCASE("the executor throws") {
    execute = [](const Payload& payload, Context& context, const AbortSignal&) { return throwing(payload, context); };
    expect("execution_exception", "it broke", 3);
  }
  SUBCASE("the executor throws what is no exception") {
    execute = [](const Payload&, Context&, const AbortSignal&) -> Payload { throw 7; };
    expect("execution_exception", "not a std::exception", 3);
  }
  SUBCASE("the executor returns nothing") {
    execute = [](const Payload&, Context&, const AbortSignal&) { return Payload(); };
    expect("execution_result_error", "has no tensors", 3);
  }
  SUBCASE("the executor returns one name twice") {
    execute = [](const Payload& payload, Context&, const AbortSignal&) {
      return Payload{.tensors = {payload.at("w"), payload.at("w")}};
    };
    expect("execution_result_error", "two tensors are named", 3);
  }
  SUBCASE("the executor publishes more than a message can hold") {
    execute = [](Payload payload, Context& context, const AbortSignal&) {
      context.set("novel", std::string(std::size_t{17} << 20U, 'x'), {.is_public = true});
      return payload;
    };
    expect("execution_result_error", "put large data into tensors", 3);
  }
  SUBCASE("a result filter throws") {
    result_filter = throwing;
    expect("task_result_filter_error", "it broke", 5);
  }
  SUBCASE("a listener throws") {
    listen = [](Event event, Context&) {
      if (event == Event::after_task_data_filter || event == Event::end_run) throw Error("it broke");
    };
    expect("task_data_filter_error", "it broke", 2);
  }
  run();
  CHECK(status() == expected);
  CHECK_HAS(sent.at(0).message.cause(), cause);
  CHECK(sent.at(0).tensors.size() == 0);
  CHECK(sent.at(0).message.ByteSizeLong() < 1000);
  CHECK(get<std::string>(result().cookies, "ticket") == "A7");
  CHECK(events == run_with(steps));
}

TEST_CASE_FIXTURE(ScriptedSite, "a listener can change a result before its filters, but not after them") {
  listen = [](Event event, Context& context) {
    if (event == Event::before_task_result_filter) *context.payload() = weights({2});
    if (event == Event::after_task_result_filter) *context.payload() = weights({3});
  };
  add_task();
  run();
  CHECK(values_of(result().at("w")) == Numbers{2});
}

TEST_CASE_FIXTURE(ScriptedSite, "a site goes on to its next task after a failure") {
  add_task().set_name("dance");
  add_task();
  run();
  CHECK(status(1) == "ok");
}

TEST_CASE_FIXTURE(ScriptedSite,
                  "an aborted task reports so even though its executor returns, and the next has a fresh signal") {
  std::vector<int> triggered;
  execute = [&](Payload data, Context&, const AbortSignal& abort) {
    tell("abort_task", {99});
    CHECK_FALSE(abort.triggered());
    if (sent.empty()) {
      tell("abort_task", {1});
      tell("abort_task");
    }
    triggered.push_back(abort.triggered() ? 1 : 0);
    return data;
  };
  add_task();
  SUBCASE("alone") {
    run();
    CHECK(events == run_with(3, {"abort_task"}));
  }
  SUBCASE("with another after it") {
    add_task();
    run();
    CHECK(triggered == std::vector{1, 0});
    CHECK(status(1) == "ok");
  }
  CHECK(status() == "task_aborted");
  CHECK(sent.at(0).tensors.size() == 0);
}

TEST_CASE_FIXTURE(ScriptedSite, "an abort that overtakes its task still stops it") {
  proto::SideMessage early;
  early.set_topic("abort_task");
  early.add_assignments(add_task().assignment());
  before_fetch = [&] { worker.on_message(early); };
  run();
  CHECK(status() == "task_aborted");
  CHECK(events == run_with(0, {"abort_task"}));
}

TEST_CASE_FIXTURE(ScriptedSite, "a fatal task error from any component aborts the task") {
  data_filter = [](Payload payload, Context& context) {
    context.fatal_task_error("the scanner is off");
    return payload;
  };
  add_task();
  run();
  CHECK(status() == "task_aborted");
  CHECK(sent.at(0).message.cause() == "the scanner is off");
  CHECK(events == run_with(1, {"fatal_task_error", "abort_task", "after_task_data_filter"}));
}

TEST_CASE_FIXTURE(ScriptedSite, "a fatal system error ends the site's run after its result is sent") {
  add_task();
  add_task();
  SUBCASE("raised through the context") {
    execute = [](Payload data, Context& context, const AbortSignal&) {
      context.fatal_system_error("no licence");
      CHECK(context.run_abort().triggered());
      return data;
    };
    run();
    CHECK(status() == "task_aborted");
    CHECK(events == run_with(3, {"fatal_system_error", "abort_task"}));
  }
  SUBCASE("thrown") {
    execute = [](const Payload&, Context&, const AbortSignal&) -> Payload { throw FatalError("no licence"); };
    run();
    CHECK(status() == "execution_exception");
    CHECK(events == run_with(3, {"fatal_system_error"}));
  }
  CHECK(sent.size() == 1);
  CHECK(sent.at(0).message.ends_run());
  CHECK(reported.leaves(0).cause() == "no licence");
}

TEST_CASE_FIXTURE(ScriptedSite, "cookies return untouched, and only public properties leave") {
  execute = [](Payload data, Context& context, const AbortSignal&) {
    CHECK(get<std::int64_t>(context.peer(), "told") == 4);
    CHECK_FALSE(context.get("for the task").has_value());
    CHECK(context.get("private").has_value() == (context.task().round == 2));
    context.set("private", 1, {.lifetime = Lifetime::run});
    if (context.task().round == 1) {
      context.set("for the task", 2, {.is_public = true});
      context.set("for the run", 3, {.is_public = true, .lifetime = Lifetime::run});
    }
    data.cookies = {{"ticket", "forged"}, {"extra", true}};
    return data;
  };
  Payload data = weights({1});
  data.cookies["ticket"] = "A7";
  for (const int round : {1, 2})
    *add_task(data, round).mutable_peer()->mutable_properties() = encode_entries({{"told", 4}});
  run();
  CHECK((result().cookies == data.cookies));
  CHECK((decode_entries(sent.at(0).message.peer().properties()) == Metadata{{"for the task", 2}, {"for the run", 3}}));
  CHECK((decode_entries(sent.at(1).message.peer().properties()) == Metadata{{"for the run", 3}}));
}

}  // namespace muster::test
