// Controllers that play one scene with the round's verbs, and save what they saw as notes.txt.

#include <thread>

#include <muster/plugin.hpp>

namespace muster::test {
namespace {

/// Cancels a task of site-1 as soon as the site is at work on it.
void cancel_once_running(Round& round, OpenTask& task) {
  const auto running = [&] {
    const auto stats = round.ask("get_stats", {}, std::chrono::seconds(30));
    return get<std::int64_t>(stats.at("site-1"), "tasks_done") > 0 || stats.at("site-1").contains("task");
  };
  while (!running()) {
  }
  task.cancel();
}

class Scene final : public Controller {
 public:
  explicit Scene(Options& options)
      : scene_(options.choice("scene", {"callbacks", "together", "twice", "late", "ask", "fatal", "throw", "hang"},
                              "what to play")) {}

  int rounds() const override { return 5; }

  void run_round(Round& round) override {
    if (scene_ == "callbacks") callbacks(round);
    if (scene_ == "together") together(round);
    if (scene_ == "twice") twice(round);
    if (scene_ == "late") late(round);
    if (scene_ == "ask") ask(round);
    if (scene_ == "throw") throw_in_callback(round);
    if (scene_ == "hang") std::this_thread::sleep_for(std::chrono::hours(1));
    if (scene_ == "fatal") round.context().fatal_system_error("the moon is wrong");
    round.save_file("notes.txt", Bytes::copy_of(notes_));
    round.finish_early();
  }

  void on_late_result(const Result& result, Context& context) override {
    note("late " + context.task().name + " " + show(result));
  }

 private:
  void note(const std::string& line) { notes_ += line + "\n"; }
  static std::string show(const Result& result) {
    return result.site + "=" + to_string(Value(result.payload.tensors.at(0).values<float>()[0]));
  }

  void callbacks(Round& round) {
    Task task{.name = "train", .data = round.model(), .accept = model_update()};
    task.data.cookies["ticket"] = "A7";
    task.before_send = [this](const std::string& site, Payload& data) {
      note("before " + site);
      data.tensors.at(0).mutable_values<float>()[0] *= 10;
    };
    task.on_result = [this](const Result& result) {
      note(show(result) + " " + get<std::string>(result.payload.cookies, "ticket"));
    };
    task.on_done = [this](const Outcome& outcome) { note(std::string(to_string(outcome.ending))); };
    round.relay(task, {.sites = {"site-2", "site-1"}});
  }

  void together(Round& round) {
    OpenTask& slow = round.start_send({.name = "slow", .data = round.model()}, {.sites = {"site-1"}});
    OpenTask& quick = round.start_send({.name = "train", .data = round.model()}, {.sites = {"site-2"}});
    note(show(quick.wait().results.at(0)));
    note(slow.done() ? "slow is done" : "slow is open");
    slow.cancel();
    note(std::string(to_string(slow.wait().ending)));
    note("any gave " + std::to_string(round.send({.name = "train", .data = round.model()}).results.size()));
    note(round.broadcast({.name = "slow", .data = round.model()}, {.timeout = Duration(50)}).reason);
    note("then " + std::to_string(round.broadcast({.name = "train", .data = round.model()}).results.size()));
  }

  void twice(Round& round) {
    OpenTask& first = round.start_send({.name = "train", .data = round.model()}, {});
    OpenTask& second = round.start_send({.name = "train", .data = round.model()}, {});
    note(show(first.wait().results.at(0)));
    note(second.wait().reason);
    note(show(round.send({.name = "train", .data = round.model()}).results.at(0)));
  }

  void late(Round& round) {
    OpenTask& task =
        round.start_send({.name = "brief", .data = round.model(), .collect_late = true}, {.sites = {"site-1"}});
    cancel_once_running(round, task);
    // A site takes its tasks in order, so this one's result follows the late one.
    note(show(round.send({.name = "train", .data = round.model()}, {.sites = {"site-1"}}).results.at(0)));
  }

  void throw_in_callback(Round& round) {
    Task task{.name = "train", .data = round.model()};
    task.before_send = [](const std::string& site, Payload& /*data*/) {
      if (site == "site-2") throw Error("not for site-2");
    };
    OpenTask& relay = round.start_relay(task, {});
    try {
      relay.wait();
    } catch (const Error& error) {
      note(error.what());
    }
    note(std::string(to_string(relay.wait().ending)));
  }

  void ask(Round& round) {
    OpenTask& busy = round.start_broadcast({.name = "slow", .data = round.model()}, {});
    for (const auto& [site, answer] : round.ask("probe.echo", {{"word", "ping"}}, std::chrono::seconds(30)))
      note(get<std::string>(answer, "echo"));
    note("unknown topic: " + std::to_string(round.ask("nobody.listens", {}, std::chrono::seconds(30)).size()));
    note(busy.done() ? "idle" : "busy");
  }

  std::string scene_;
  std::string notes_;
};

/// Leaves the task "brief" running in round 1. Round 2 waits for its result, or with `overlap` does not, and asks for
/// "other". Round 3 makes the answer to "train" the model.
class Late final : public Controller {
 public:
  explicit Late(Options& options) : overlap_(options.get("overlap", false, "round 2 does not wait")) {}

  int rounds() const override { return 3; }

  void run_round(Round& round) override {
    if (round.number() == 1)
      return cancel_once_running(round,
                                 round.start_send({.name = "brief", .data = round.model(), .collect_late = true}, {}));
    while (!arrived_ && !overlap_) round.wait(Duration(10), "waiting for the late result");
    const Outcome outcome = round.send({.name = round.number() == 2 ? "other" : "train", .data = round.model()});
    outcome.require_ok();
    if (round.number() == 3) round.model() = outcome.results.at(0).payload;
  }

  void on_late_result(const Result& /*result*/, Context& /*context*/) override { arrived_ = true; }

 private:
  bool overlap_;
  bool arrived_ = false;
};

/// Keeps two personal models in round 1, and erases one in round 2.
class Forgetful final : public Controller {
 public:
  int rounds() const override { return 2; }

  void run_round(Round& round) override {
    if (round.number() == 1)
      round.personal() = {{"kept", round.model().tensors}, {"erased", round.model().tensors}};
    else
      round.personal().erase("erased");
  }
};

}  // namespace
}  // namespace muster::test

MUSTER_PLUGIN(registry) {
  registry.add<muster::test::Scene>("verbs.scene");
  registry.add<muster::test::Late>("verbs.late");
  registry.add<muster::test::Forgetful>("verbs.forgetful");
}
