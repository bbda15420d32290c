#include "terminal/stop_signal.hpp"

#include <csignal>
#include <cstring>

#include <unistd.h>

#include <muster/component.hpp>

#include "core/base/log.hpp"

namespace muster::cli {

StopSignal::StopSignal(const std::string& name, const std::filesystem::path& log_file)
    : StopSignal([=](int number) {
        if (number == SIGHUP) reopen_logs();
        const std::string line =
            fmt::format("{} on SIG{}", number == SIGHUP ? "reopening the logs" : "stopping", sigabbrev_np(number));
        try {
          Log(name, exists(log_file.parent_path()) ? log_file : "").write(LogLevel::info, line);
        } catch (const std::exception&) {
          Log(name).write(LogLevel::info, line);
        }
        return number != SIGHUP;
      }) {}

StopSignal::StopSignal(std::function<bool(int)> stops) {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int number : {SIGTERM, SIGINT}) sigaddset(&signals, number);
  // Under nohup, a hang-up must stay ignored.
  if (struct sigaction hangup{}; sigaction(SIGHUP, nullptr, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
    sigaddset(&signals, SIGHUP);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  thread_ = std::jthread([this, signals, stops = std::move(stops)](const std::stop_token& done) {
    const std::stop_callback wake(done, [self = pthread_self()] { pthread_kill(self, SIGINT); });
    for (int number = 0; sigwait(&signals, &number) == 0 && !done.stop_requested();)
      if (stops(number) && !stop_.request_stop()) _exit(128 + number);
  });
}

void StopSignal::wait() const {
  while (!AbortSignal(token()).wait_for(std::chrono::hours(1))) {
  }
}

}  // namespace muster::cli
