// A controller that plays one scene with the round's verbs, and saves what it saw as notes.txt.

#include <muster/plugin.hpp>

namespace muster::test {
namespace {

class Scene final : public Controller {
 public:
  explicit Scene(Options& options)
      : scene_(options.choice("scene", {"callbacks", "together", "late", "ask", "fatal"}, "what to play")) {}

  int rounds() const override { return 5; }

  void run_round(Round& round) override {
    if (scene_ == "callbacks") callbacks(round);
    if (scene_ == "together") together(round);
    if (scene_ == "late") late(round);
    if (scene_ == "ask") ask(round);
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

  void late(Round& round) {
    OpenTask& task =
        round.start_send({.name = "brief", .data = round.model(), .collect_late = true}, {.sites = {"site-1"}});
    const auto running = [&] {
      const auto stats = round.ask("get_stats", {}, std::chrono::seconds(30));
      return get<std::int64_t>(stats.at("site-1"), "tasks_done") > 0 || stats.at("site-1").contains("task");
    };
    while (!running()) {
    }
    task.cancel();
    // A site takes its tasks in order, so this one's result follows the late one.
    note(show(round.send({.name = "train", .data = round.model()}, {.sites = {"site-1"}}).results.at(0)));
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

}  // namespace
}  // namespace muster::test

MUSTER_PLUGIN(registry) { registry.add<muster::test::Scene>("verbs.scene"); }
