#include "site/agent/worker_handle.hpp"

#include <csignal>
#include <fstream>

#include <fmt/format.h>

#include "site/worker/worker_process.hpp"

namespace muster {

WorkerHandle::WorkerHandle(const std::vector<std::string>& command, Descriptor socket) {
  if (command.empty())
    thread_ = std::async(std::launch::async, run_worker_thread, std::move(socket));
  else
    process_.emplace(ProcessOptions{.command = command, .input = socket.get()});
}

bool WorkerHandle::is_stopped() const {
  if (!process_) return false;
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process_->id())), line);
  return line.substr(line.rfind(')') + 1).starts_with(" T");
}

bool WorkerHandle::ends_within(Duration time) {
  return process_ ? process_->wait_for(time).has_value() : thread_.wait_for(time) == std::future_status::ready;
}

ExitStatus WorkerHandle::end(Duration time) {
  if (!process_) {
    thread_.get();
    return {};
  }
  if (!process_->wait_for(time)) process_->signal(SIGKILL);
  return process_->wait();
}

}  // namespace muster
