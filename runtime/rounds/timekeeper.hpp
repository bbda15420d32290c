#pragma once

#include "broker/task_broker.hpp"

namespace muster {

/// The round loop's clock and its only way to wait. A simulation gives it one that moves by hand.
class Timekeeper {
 public:
  virtual ~Timekeeper() = default;
  virtual Instant now() const = 0;
  /// Returns at `deadline`, or sooner if the job's broker has news or the job is stopped.
  virtual void wait_until(Instant deadline) = 0;
};

class RealTime final : public Timekeeper {
 public:
  RealTime(TaskBroker& broker, std::stop_token stop) : broker_(broker), stop_(std::move(stop)) {}
  Instant now() const override { return Clock::now(); }
  void wait_until(Instant deadline) override { broker_.await_news(deadline, stop_); }

 private:
  TaskBroker& broker_;
  const std::stop_token stop_;
};

/// Nothing announces that a site is lost, so whatever waits for sites looks this often.
inline constexpr Duration look_again(250);

}  // namespace muster
