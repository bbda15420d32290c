#include <cmath>
#include <numbers>

#include <muster/options.hpp>
#include <muster/schedule.hpp>

namespace muster {

Schedule::Schedule(Options& parent) {
  Options& options = parent.section("schedule", "how the learning rate changes from round to round");
  type_ = options.choice("type", {"fixed", "polynomial", "exponential", "cosine"}, "the shape of the decay");
  warmup_ = options.get("warmup", 0, "rounds over which the rate rises evenly to its scheduled value", at_least(0));
  if (type_ != "fixed")
    over_ = options.optional<int>("over", "the rounds that the decay takes; by default, all", at_least(1));
  if (type_ == "polynomial" || type_ == "cosine")
    end_ = options.get("end_lr", 0.0, "for polynomial and cosine, the last rate", at_least(0));
  if (type_ == "polynomial") power_ = options.get("power", 1.0, "for polynomial, the exponent", above(0));
  if (type_ == "exponential")
    gamma_ = options.get("gamma", 0.1, "for exponential, the factor after `over` rounds", above(0));
}

double Schedule::rate(double start, const TaskInfo& task) const {
  const double elapsed = std::max(task.round - 1, 0) / static_cast<double>(over_.value_or(std::max(task.rounds, 1)));
  const double done = std::min(elapsed, 1.0);
  double rate = start * std::pow(gamma_, elapsed);
  if (type_ == "polynomial") rate = ((start - end_) * std::pow(1 - done, power_)) + end_;
  if (type_ == "cosine") rate = ((start - end_) * (1 + std::cos(std::numbers::pi * done)) / 2) + end_;
  return task.round < warmup_ ? rate * task.round / warmup_ : rate;
}

}  // namespace muster
