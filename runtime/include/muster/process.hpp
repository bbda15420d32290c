#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include <muster/component.hpp>

namespace muster {

struct ExitStatus {
  int code = 0;
  /// The signal that ended it, or 0.
  int signal = 0;

  bool ok() const { return code == 0 && signal == 0; }
  /// As in "exited with status 1" or "was killed by signal 11 (SIGSEGV)".
  std::string describe() const;
};

struct ProcessOptions {
  /// The program, which may be on the PATH, and its arguments. No shell sees them.
  std::vector<std::string> command;
  /// Files to append its output to. Without them, it shares ours.
  std::filesystem::path out;
  std::filesystem::path err;
  std::filesystem::path folder;
  /// Variables to add to our environment, or to replace.
  std::map<std::string, std::string> environment;
  /// A descriptor for its standard input, which is otherwise empty.
  int input = -1;
  /// One more descriptor that it keeps, under the same number.
  int inherited = -1;
  /// It stays in our process group and shares our standard input, so that it can use the terminal.
  bool foreground = false;
};

/// A child in a process group of its own, so that Ctrl-C reaches only its parent. It cannot outlive this object, or
/// the thread that started it. Methods are safe from any thread.
class Process {
 public:
  /// Throws Error if the program cannot be started.
  explicit Process(const ProcessOptions& options);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  int id() const { return id_; }
  /// Does nothing once the process has been waited for.
  void signal(int number);
  /// Nothing if it is still running after `time`. What is left of its group is killed when it ends.
  std::optional<ExitStatus> wait_for(Duration time);
  ExitStatus wait();
  /// SIGTERM, and SIGKILL after `grace`.
  ExitStatus stop(Duration grace);

 private:
  int id_ = 0;
  std::mutex mutex_;
  std::optional<ExitStatus> status_;
};

}  // namespace muster
