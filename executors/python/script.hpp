#pragma once

#include <functional>
#include <optional>

#include <nlohmann/json.hpp>

#include <muster/context.hpp>
#include <muster/process.hpp>

namespace muster::python {

using Json = nlohmann::json;

/// Owns a file descriptor. Throws Error, saying what could not be done, for one below 0.
class Handle {
 public:
  Handle(int fd, const char* what);
  Handle(Handle&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Handle();
  int get() const { return fd_; }

 private:
  int fd_;
};

/// A running script: its process, its output, and the socket over which lines of JSON pass both ways.
class Script {
 public:
  /// `command` is the script and its arguments. Throws Error if the interpreter cannot be started.
  Script(const std::vector<std::string>& command, Context& context);

  /// A message for a script that has gone is lost.
  void send(const Json& message) const;
  /// Logs its output until there is a message. Nothing once it has ended, or `give_up` says so.
  std::optional<Json> receive(Context& context, const std::function<bool()>& give_up);
  std::optional<ExitStatus> ended() { return process_.wait_for({}); }
  /// Raises an exception in the script, and after `grace` ends its whole process group.
  void stop(Context& context, Duration grace);

 private:
  void log_output(Context& context, bool last);

  /// Ours, and the script's.
  std::pair<Handle, Handle> socket_;
  std::pair<Handle, Handle> output_;
  Process process_;
  std::string messages_;
  std::string lines_;
};

}  // namespace muster::python
