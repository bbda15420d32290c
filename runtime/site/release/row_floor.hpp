#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <vector>

#include <muster/component.hpp>

#include "wire/messages.pb.h"

namespace muster {

/// Knows how many rows stand behind the current task's result and points, for a site's `min_count`. An executor is
/// counted by what it says with Context::set_rows_used, or else by its result's `samples` if it has ever opened a
/// dataset. Any other, such as a script, is not counted. Safe from any thread.
class RowFloor {
 public:
  using Points = std::vector<proto::Report::Point>;

  explicit RowFloor(std::size_t min_count) : min_count_(min_count) {}

  /// Forgets the last task's count, and its points that are still waiting.
  void begin(const Component& executor);
  void opened_dataset(const Component* caller);
  void set_rows_used(std::size_t count);

  /// Nothing if the executor is not counted.
  std::optional<std::size_t> rows_behind(const Payload& result) const;
  bool suffice(std::optional<std::size_t> rows) const { return min_count_ == 1 || !rows || *rows >= min_count_; }

  /// Returns the points that may leave now. This one waits if it is not known yet whether enough rows are behind it.
  Points add(proto::Report::Point point);
  /// The result has enough rows. Returns the points that have waited for that.
  Points pass();

 private:
  static constexpr std::size_t max_waiting = 1'000'000;

  const std::size_t min_count_;
  mutable std::mutex mutex_;
  const Component* executor_ = nullptr;
  std::optional<std::size_t> used_;
  std::set<const Component*> readers_;
  /// The executors that have had a result with enough `samples`.
  std::set<const Component*> passed_;
  Points waiting_;
};

}  // namespace muster
