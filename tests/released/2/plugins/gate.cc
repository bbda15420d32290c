// Written against version 2 of the plugin API.

#include <cstdlib>

#include <muster/plugin.hpp>

namespace {

/// Holds every task after the round in HOLD_AFTER_ROUND until the run ends, so a test pauses jobs at a known round.
class Hold final : public muster::Handler {
 public:
  void on_event(muster::Event event, muster::Context& context) override {
    const char* last = std::getenv("HOLD_AFTER_ROUND");
    if (event != muster::Event::before_task_execution || last == nullptr) return;
    if (context.task().round > std::atoi(last)) context.run_abort().wait_for(std::chrono::minutes(10));
  }
};

/// Crashes the server in its second round.
class Crash final : public muster::Controller {
 public:
  int rounds() const override { return 2; }
  std::vector<std::string> tasks() const override { return {"train"}; }
  muster::TaskTraits task_traits(const std::string& /*task*/) const override {
    return {.release = muster::ReleaseKind::update};
  }
  void run_round(muster::Round& round) override {
    if (round.context().task().round == 2) std::abort();
    round.broadcast({.name = "train", .data = round.model()}).require_ok();
  }
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Hold>("gate.hold");
  registry.add<Crash>("gate.crash");
}
