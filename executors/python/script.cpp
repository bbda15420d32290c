#include "script.hpp"

#include <array>
#include <csignal>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <muster/files.hpp>

namespace muster::python {
namespace {

constexpr std::size_t max_line = 10'000;
constexpr std::size_t max_message = std::size_t{4} << 20U;

std::pair<Handle, Handle> make_socket() {
  std::array ends{-1, -1};
  socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data());
  return {Handle(ends[0], "make a socket"), Handle(ends[1], "make a socket")};
}

std::pair<Handle, Handle> make_pipe() {
  std::array ends{-1, -1};
  // Output is read only during tasks, so there is room for what comes between them.
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) == 0) fcntl(ends[0], F_SETPIPE_SZ, 1U << 20U);
  return {Handle(ends[0], "make a pipe"), Handle(ends[1], "make a pipe")};
}

std::filesystem::path package_folder() { return install_prefix() / "share/muster/python"; }

ProcessOptions options_for(const std::vector<std::string>& command, Context& context, int socket, int output) {
  const Resources& resources = context.resources();
  const char* path = secure_getenv("PYTHONPATH");
  // The launcher is run by its path. With -m, modules would be found among the job's files that are not approved as
  // code.
  ProcessOptions options{
      .command = {resources.python, "-u", package_folder() / "launch.py"},
      .out = fmt::format("/proc/self/fd/{}", output),
      .folder = context.job().folder,
      .environment = {{"PYTHONPATH",
                       package_folder().string() + (path != nullptr && *path != '\0' ? fmt::format(":{}", path) : "")},
                      // Paths reach the script as UTF-8, whatever the site's locale.
                      {"PYTHONUTF8", "1"},
                      {"OMP_NUM_THREADS", std::to_string(resources.threads)}},
      .input = socket};
  options.err = options.out;
  options.command.insert(options.command.end(), command.begin(), command.end());
  return options;
}

/// Returns whether there was anything.
bool read_more(int fd, std::string& text) {
  std::array<char, 65536> buffer{};
  pollfd ready{.fd = fd, .events = POLLIN};
  const ssize_t count = poll(&ready, 1, 0) > 0 ? read(fd, buffer.data(), buffer.size()) : 0;
  text.append(buffer.data(), std::max<ssize_t>(count, 0));
  return count > 0;
}

}  // namespace

Handle::Handle(int fd, const char* what) : fd_(fd) {
  if (fd < 0) throw Error(fmt::format("cannot {}: {}", what, std::generic_category().message(errno)));
}

Handle::~Handle() {
  if (fd_ >= 0) close(fd_);
}

Script::Script(const std::vector<std::string>& command, Context& context)
    : socket_(make_socket()),
      output_(make_pipe()),
      process_(options_for(command, context, socket_.second.get(), output_.second.get())) {}

void Script::send(const Json& message) const {
  const std::string line = message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  for (std::string_view rest = line; !rest.empty();) {
    pollfd ready{.fd = socket_.first.get(), .events = POLLOUT};
    const ssize_t count =
        poll(&ready, 1, 5000) > 0 ? ::send(ready.fd, rest.data(), rest.size(), MSG_NOSIGNAL | MSG_DONTWAIT) : 0;
    if (count <= 0) return;
    rest.remove_prefix(count);
  }
}

void Script::log_output(Context& context, bool last) {
  while (lines_.size() < max_message && read_more(output_.first.get(), lines_)) {
  }
  std::string_view rest = lines_;
  for (std::size_t end = 0;
       !rest.empty() && ((end = rest.find('\n')) != std::string::npos || last || rest.size() > max_line);) {
    std::string_view line = rest.substr(0, end);
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    // Of a progress bar that is drawn over itself, the last state is enough.
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (!line.empty()) context.log(LogLevel::info, line.substr(line.rfind('\r') + 1, max_line));
  }
  lines_.erase(0, lines_.size() - rest.size());
}

std::optional<Json> Script::receive(Context& context, const std::function<bool()>& give_up) {
  while (!give_up()) {
    if (const std::size_t end = messages_.find('\n'); end != std::string::npos) {
      Json message = Json::parse(messages_.substr(0, end));
      messages_.erase(0, end + 1);
      return message;
    }
    if (messages_.size() > max_message)
      throw Error(fmt::format("the script sent more than {} bytes of metrics and meta", max_message));
    const bool over = ended().has_value();
    const bool more = read_more(socket_.first.get(), messages_);
    log_output(context, over);
    if (more) continue;
    if (over) break;
    std::array waiting{pollfd{.fd = socket_.first.get(), .events = POLLIN},
                       pollfd{.fd = output_.first.get(), .events = POLLIN}};
    poll(waiting.data(), waiting.size(), 20);
  }
  return std::nullopt;
}

void Script::stop(Context& context, Duration grace) {
  process_.stop(grace);
  log_output(context, true);
}

}  // namespace muster::python
