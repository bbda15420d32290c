#pragma once

#include <muster/controller_kit.hpp>

#include "rounds/timekeeper.hpp"

namespace muster {

/// The sites of a ControllerKit, and its clock. They fetch and answer whenever the round loop waits.
class ScriptedSites final : public Timekeeper {
 public:
  /// Both must outlive it.
  ScriptedSites(const std::vector<ScriptedSite>& sites, Instant& clock);

  Instant now() const override { return clock_; }
  void wait_until(Instant deadline) override;
  /// Connects and disconnects them as their scripts now say, and gives the next attempt its time.
  void begin_attempt();

  Roster roster;
  TaskBroker broker;

 private:
  struct Work {
    proto::Task task;
    Bytes tensors;
    Instant due;
  };

  /// Returns whether the site has answered.
  bool step(const ScriptedSite& site);
  std::optional<Work> fetch(const ScriptedSite& site);
  void answer(const ScriptedSite& site, const Work& work);

  const std::vector<ScriptedSite>& sites_;
  Instant& clock_;
  Instant give_up_at_;
  std::map<std::string, Work> at_work_;
};

}  // namespace muster
