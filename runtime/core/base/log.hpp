#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include <fmt/format.h>

#include <muster/context.hpp>
#include <muster/options.hpp>

namespace spdlog {
class logger;  // NOLINT(readability-identifier-naming): spdlog's name
}

namespace muster {

/// `text` on one line, with control characters spelled out, so that a peer's words cannot steer a terminal.
std::string printable(std::string_view text);

/// As in "2027-03-01T12:00:00Z".
std::string format_time(std::int64_t unix_time);

enum class LogFormat { text, json };
/// From the key `log_format`.
LogFormat read_log_format(Options& config);
/// For all later logs of this process and of its workers. Call it before any thread starts.
void use_log_format(LogFormat format);
bool logs_are_json();

/// Has each rotated log open its file again, as after that has been renamed.
void reopen_logs();

/// Lines with the time in UTC, on stderr and, if given one, in a file. Copies share both. Safe from any thread.
class Log {
 public:
  /// A job's log is kept whole, and that of a process which runs for years is rotated.
  enum class Keeping { whole, rotated };

  /// Discards everything.
  Log() = default;
  /// A `quiet` log writes to its file alone. Debug lines appear only with MUSTER_DEBUG in the environment.
  explicit Log(const std::string& name, const std::filesystem::path& file = {}, bool quiet = false,
               Keeping keeping = Keeping::whole);

  /// The same log, with another name on its lines.
  Log named(const std::string& name) const;

  void write(LogLevel level, std::string_view message) const;
  template <class... Args>
  void info(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::info, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void warning(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::warning, fmt::format(format, std::forward<Args>(args)...));
  }
  template <class... Args>
  void error(fmt::format_string<Args...> format, Args&&... args) const {
    write(LogLevel::error, fmt::format(format, std::forward<Args>(args)...));
  }

 private:
  std::shared_ptr<spdlog::logger> logger_;
};

/// The message of the exception being handled, whatever its type.
std::string current_error();
/// The same, with what must not leave this machine.
std::string current_error_in_detail();

}  // namespace muster
