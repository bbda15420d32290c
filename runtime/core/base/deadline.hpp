#pragma once

#include <functional>
#include <stop_token>
#include <thread>

#include <muster/component.hpp>

namespace muster {

/// A stop token that is requested some time after another is, for work that may go on briefly past a stop.
class Deadline {
 public:
  Deadline(const std::stop_token& stop, Duration grace)
      : begin_(stop, [this, grace] {
          timer_ = std::jthread([this, grace](const std::stop_token& done) {
            AbortSignal(done).wait_for(grace);
            passed_.request_stop();
          });
        }) {}

  std::stop_token token() const { return passed_.get_token(); }

 private:
  std::stop_source passed_;
  std::jthread timer_;
  std::stop_callback<std::function<void()>> begin_;
};

}  // namespace muster
