#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <stop_token>

#include "wire/messages.pb.h"

namespace muster {

/// Side messages on their way from one thread to another. Putting never waits: when it is full, the oldest is lost.
class Mailbox {
 public:
  void put(proto::SideMessage message) {
    const std::scoped_lock lock(mutex_);
    if (messages_.size() == capacity) messages_.pop_front();
    messages_.push_back(std::move(message));
    arrived_.notify_all();
  }

  /// Nothing once it is empty and `stop` is requested.
  std::optional<proto::SideMessage> take(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    if (!arrived_.wait(lock, stop, [this] { return !messages_.empty(); })) return std::nullopt;
    proto::SideMessage message = std::move(messages_.front());
    messages_.pop_front();
    return message;
  }

 private:
  static constexpr std::size_t capacity = 1000;
  std::mutex mutex_;
  std::condition_variable_any arrived_;
  std::deque<proto::SideMessage> messages_;
};

}  // namespace muster
