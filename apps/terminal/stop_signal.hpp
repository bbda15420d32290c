#pragma once

#include <filesystem>
#include <functional>
#include <stop_token>
#include <string>
#include <thread>

namespace muster::cli {

/// Turns SIGTERM, SIGINT and SIGHUP into a request to stop. A second one ends the process at once.
/// Make it before any other thread, since threads inherit the blocked signals.
class StopSignal {
 public:
  StopSignal() : StopSignal([](int) { return true; }) {}
  /// For a server, an edge or a site. SIGHUP reopens its logs instead, and the log in `log_file` says why it stops.
  StopSignal(const std::string& name, const std::filesystem::path& log_file);
  std::stop_token token() const { return stop_.get_token(); }
  void wait() const;

 private:
  /// `stops` is told of each signal, and says whether to stop for it.
  explicit StopSignal(std::function<bool(int)> stops);

  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace muster::cli
