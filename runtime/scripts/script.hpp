#pragma once

// The host of Python child processes. Its other half is python/launch.py.

#include <deque>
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
  Handle& operator=(Handle&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Handle();
  int get() const { return fd_; }
  /// Opens it again, in this process or in a child that has yet to run its program.
  std::string path() const { return "/proc/self/fd/" + std::to_string(fd_); }

 private:
  int fd_;
};

/// What a script in a sandbox can reach. Its job's files are there to read, and what it adds beside them goes to
/// `work`.
struct Confinement {
  Sandbox machine;
  std::filesystem::path work;
  /// Those of the machine's `datasets` that it may read.
  std::vector<std::filesystem::path> datasets;
  /// A folder to write in. Empty for none.
  std::filesystem::path scratch;
};

struct ScriptSetup {
  /// The interpreter, or a command that ends in one.
  std::vector<std::string> python;
  /// Where it runs.
  std::filesystem::path folder;
  std::filesystem::path file;
  std::vector<std::string> arguments;
  std::map<std::string, std::string> variables;
  /// More than one are started by torchrun.
  int processes = 1;
  /// It reads and writes the terminal, rather than having its output logged.
  bool foreground = false;
  /// If set, the script is not run. It and these packages are only looked at, and a message says what is amiss.
  std::optional<std::vector<std::string>> check;
  /// The script is imported rather than run, and muster.server calls its functions as messages say.
  bool called = false;
  std::optional<Confinement> sandbox;
};

struct Message {
  Json body;
  /// Which of the script's processes has sent it.
  int rank = 0;
  /// Memory that has come with it. It is passed as a descriptor, since a container's paths would mean nothing here.
  std::optional<Handle> memory;

  std::string type() const { return body.at("type"); }
};

/// A running script: its processes, its output, and for each process a socket over which lines of JSON pass both ways.
/// Nothing that the script has started outlives it.
class Script {
 public:
  /// Throws Error if the interpreter cannot be started.
  explicit Script(const ScriptSetup& setup);
  ~Script();

  /// A message for a process that has gone is lost. The process gets the open file `descriptor` with it, if there is
  /// one.
  void send(int rank, const Json& message, int descriptor = -1) const;
  /// Logs its output until there is a message. Nothing once it has ended, or `give_up` says so. When one of several
  /// processes ends, a message of the type "gone" is the last of its rank. Throws FatalError if this machine cannot
  /// make the sandbox that it asks for.
  std::optional<Message> receive(Context& context, const std::function<bool()>& give_up);
  std::optional<ExitStatus> ended();
  /// Raises TaskAborted in the script, which is killed 2 s later.
  void stop(Context& context);

 private:
  struct Channel {
    Handle socket;
    std::string unread;
    std::deque<Handle> descriptors;
    bool closed = false;

    void send(const Json& message, int descriptor) const;
    /// Returns whether there was anything.
    bool read_more();
    std::optional<Message> take();
  };

  Script(const ScriptSetup& setup, std::pair<Handle, Handle> socket);
  std::optional<Message> next_message();
  void log_output(Context& context, bool last);

  bool several_;
  bool sandboxed_;
  /// The launcher's has the rank -1. Each process that runs the script hands over a socket of its own through that.
  std::map<int, Channel, std::greater<>> channels_;
  /// Our end, and the script's.
  std::pair<Handle, Handle> output_;
  Process process_;
  std::string lines_;
};

}  // namespace muster::python
