// Written against version 1 of the plugin API.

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

}  // namespace

MUSTER_PLUGIN(registry) { registry.add<Hold>("gate.hold"); }
