#include <array>
#include <csignal>
#include <cstring>
#include <thread>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <muster/process.hpp>

#include "core/base/file.hpp"

namespace muster {
namespace {

std::vector<char*> pointers(const std::vector<std::string>& words) {
  std::vector<char*> list;
  list.reserve(words.size() + 1);
  for (const std::string& word : words) list.push_back(const_cast<char*>(word.c_str()));
  list.push_back(nullptr);
  return list;
}

std::vector<std::string> environment_with(const std::map<std::string, std::string>& changes) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable)
    if (!changes.contains(std::string(*variable, std::strcspn(*variable, "=")))) variables.emplace_back(*variable);
  for (const auto& [name, value] : changes) variables.push_back(fmt::format("{}={}", name, value));
  return variables;
}

bool redirect(int target, const std::filesystem::path& file) {
  return file.empty() || dup2(open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644), target) >= 0;
}

/// Runs between fork and exec, where only async-signal-safe calls are allowed. Returns only if it fails.
void become(const ProcessOptions& options, char* const* arguments, char* const* variables, pid_t parent, int report) {
  sigset_t none;
  sigemptyset(&none);
  pthread_sigmask(SIG_SETMASK, &none, nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  int input = options.input;
  if (input < 0) input = options.foreground ? STDIN_FILENO : open("/dev/null", O_RDONLY | O_CLOEXEC);
  const bool ready = (options.foreground || setpgid(0, 0) == 0) &&
                     (options.inherited < 0 || fcntl(options.inherited, F_SETFD, 0) == 0) &&
                     prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() == parent && dup2(input, STDIN_FILENO) >= 0 &&
                     redirect(STDOUT_FILENO, options.out) && redirect(STDERR_FILENO, options.err) &&
                     (options.folder.empty() || chdir(options.folder.c_str()) == 0);
  if (ready) execvpe(arguments[0], arguments, variables);
  const int cause = errno;
  [[maybe_unused]] const ssize_t written = write(report, &cause, sizeof cause);
}

}  // namespace

std::string ExitStatus::describe() const {
  if (signal == 0) return fmt::format("exited with status {}", code);
  const char* name = sigabbrev_np(signal);
  return fmt::format("was killed by signal {} (SIG{})", signal, name != nullptr ? name : "RT");
}

Process::Process(const ProcessOptions& options) {
  const std::vector<std::string> environment = environment_with(options.environment);
  const std::vector<char*> arguments = pointers(options.command);
  const std::vector<char*> variables = pointers(environment);
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw_system_error("cannot make a pipe");
  const Descriptor failure(ends[0]);
  {
    const Descriptor report(ends[1]);
    const pid_t parent = getpid();
    id_ = fork();
    if (id_ < 0) throw_system_error("cannot start " + options.command.front());
    if (id_ == 0) {
      become(options, arguments.data(), variables.data(), parent, report.get());
      _exit(127);
    }
  }
  int cause = 0;
  if (TEMP_FAILURE_RETRY(read(failure.get(), &cause, sizeof cause)) > 0) {
    wait();
    errno = cause;
    throw_system_error("cannot start " + options.command.front());
  }
}

Process::~Process() {
  signal(SIGKILL);
  wait();
}

void Process::signal(int number) {
  const std::scoped_lock lock(mutex_);
  if (!status_) kill(id_, number);
}

std::optional<ExitStatus> Process::wait_for(Duration time) {
  const auto deadline = std::chrono::steady_clock::now() + time;
  for (Duration pause(1);; pause = std::min(pause * 2, Duration(16))) {
    {
      const std::scoped_lock lock(mutex_);
      siginfo_t end{};
      // Until it is reaped, its id cannot pass to another process, so the group is still ours to kill.
      if (!status_ && waitid(P_PID, id_, &end, WEXITED | WNOHANG | WNOWAIT) == 0 && end.si_pid != 0) {
        kill(-id_, SIGKILL);
        waitpid(id_, nullptr, 0);
        status_ = end.si_code == CLD_EXITED ? ExitStatus{.code = end.si_status} : ExitStatus{.signal = end.si_status};
      }
      if (status_ || std::chrono::steady_clock::now() >= deadline) return status_;
    }
    std::this_thread::sleep_for(pause);
  }
}

ExitStatus Process::wait() {
  while (true)
    if (const auto status = wait_for(std::chrono::hours(1))) return *status;
}

ExitStatus Process::stop(Duration grace) {
  signal(SIGTERM);
  if (!wait_for(grace)) signal(SIGKILL);
  return wait();
}

}  // namespace muster
