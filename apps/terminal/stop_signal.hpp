#pragma once

#include <stop_token>
#include <thread>

namespace muster::cli {

/// Turns SIGTERM, SIGINT and SIGHUP into a request to stop. A second one ends the process at once.
/// Make it before any other thread, since threads inherit the blocked signals.
class StopSignal {
 public:
  StopSignal();
  std::stop_token token() const { return stop_.get_token(); }
  void wait() const;

 private:
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace muster::cli
