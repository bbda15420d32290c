#include "site/release/row_floor.hpp"

#include <utility>

namespace muster {

void RowFloor::begin(const Component& executor) {
  const std::scoped_lock lock(mutex_);
  executor_ = &executor;
  used_.reset();
  waiting_.clear();
}

void RowFloor::opened_dataset(const Component* caller) {
  const std::scoped_lock lock(mutex_);
  if (caller != nullptr) readers_.insert(caller);
}

void RowFloor::set_rows_used(std::size_t count) {
  const std::scoped_lock lock(mutex_);
  used_ = count;
}

std::optional<std::size_t> RowFloor::rows_behind(const Payload& result) const {
  const std::scoped_lock lock(mutex_);
  if (used_ || !readers_.contains(executor_)) return used_;
  return static_cast<std::size_t>(std::max<std::int64_t>(result.samples, 0));
}

RowFloor::Points RowFloor::add(proto::Report::Point point) {
  const std::scoped_lock lock(mutex_);
  const bool unknown = !used_ && min_count_ > 1 && readers_.contains(executor_) && !passed_.contains(executor_);
  if (!unknown) return suffice(used_) ? Points{std::move(point)} : Points();
  if (waiting_.size() < max_waiting) waiting_.push_back(std::move(point));
  return {};
}

RowFloor::Points RowFloor::pass() {
  const std::scoped_lock lock(mutex_);
  passed_.insert(executor_);
  return std::exchange(waiting_, {});
}

}  // namespace muster
