#include "scripts/script.hpp"

#include <array>
#include <csignal>
#include <cstring>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <muster/files.hpp>

namespace muster::python {
namespace {

constexpr int launcher = -1;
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

ProcessOptions options_for(const ScriptSetup& setup, const Handle& socket, const Handle& output) {
  const char* path = secure_getenv("PYTHONPATH");
  const char* hash_seed = secure_getenv("PYTHONHASHSEED");
  ProcessOptions options{
      .command = setup.python,
      // A command such as `uv run` obeys the files of the folder that it starts in, and it starts outside the sandbox.
      .folder = setup.sandbox ? package_folder() : setup.folder,
      .environment = {{"PYTHONPATH",
                       package_folder().string() + (path != nullptr && *path != '\0' ? fmt::format(":{}", path) : "")},
                      // Paths reach the script as UTF-8, whatever the site's locale.
                      {"PYTHONUTF8", "1"},
                      // A set of names then has the same order after a restart.
                      {"PYTHONHASHSEED", hash_seed != nullptr ? hash_seed : "0"}},
      .foreground = setup.foreground};
  if (!setup.foreground) options.out = options.err = output.path();
  // A container's command may close any other descriptor than the standard input.
  (setup.foreground ? options.inherited : options.input) = socket.get();
  // The launcher is run by its path. With -m, modules would be found among the job's files that are not approved as
  // code.
  options.command.insert(options.command.end(), {"-u", package_folder() / "launch.py",
                                                 std::to_string(setup.foreground ? socket.get() : STDIN_FILENO)});
  return options;
}

/// For python/muster/_sandbox.py.
Json describe_sandbox(const ScriptSetup& setup) {
  const auto& [machine, work, datasets, scratch] = *setup.sandbox;
  return {{"job", absolute(setup.folder)},
          {"work", work},
          {"scratch", scratch},
          {"read", machine.read},
          {"hidden", machine.hidden},
          {"all_datasets", machine.datasets},
          {"datasets", datasets},
          {"command", setup.python},
          {"foreground", setup.foreground}};
}

/// Returns whether there was anything.
bool read_output(int fd, std::string& text) {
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

Script::Script(const ScriptSetup& setup) : Script(setup, make_socket()) {}

Script::Script(const ScriptSetup& setup, std::pair<Handle, Handle> socket)
    : several_(setup.processes > 1),
      sandboxed_(setup.sandbox),
      output_(make_pipe()),
      process_(options_for(setup, socket.second, output_.second)) {
  channels_.emplace(launcher, Channel{std::move(socket.first)});
  if (setup.sandbox) send(launcher, {{"sandbox", describe_sandbox(setup)}});
  Json order{{"file", absolute(setup.file).string()},
             {"arguments", setup.arguments},
             {"variables", setup.variables},
             {"processes", setup.processes},
             {"called", setup.called}};
  if (setup.check) order["check"] = *setup.check;
  send(launcher, order);
}

Script::~Script() {
  // The launcher takes that as the order to kill all that the script has started.
  channels_.clear();
  process_.wait_for(std::chrono::seconds(2));
}

std::optional<ExitStatus> Script::ended() {
  const auto status = process_.wait_for({});
  // That is how bubblewrap passes on a death by a signal.
  constexpr int signalled = 128;
  if (sandboxed_ && status && status->code > signalled && status->code < signalled + NSIG)
    return ExitStatus{.signal = status->code - signalled};
  return status;
}

void Script::send(int rank, const Json& message, int descriptor) const {
  if (const auto channel = channels_.find(rank); channel != channels_.end()) channel->second.send(message, descriptor);
}

void Script::Channel::send(const Json& message, int descriptor) const {
  std::string line = message.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  for (std::span<char> rest = line; !rest.empty(); descriptor = -1) {
    iovec part{rest.data(), rest.size()};
    msghdr header{.msg_iov = &part, .msg_iovlen = 1};
    if (descriptor >= 0) {
      header.msg_control = control.data();
      header.msg_controllen = control.size();
      cmsghdr* rights = CMSG_FIRSTHDR(&header);
      *rights = {.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
      std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
    }
    pollfd ready{.fd = socket.get(), .events = POLLOUT};
    const ssize_t count = poll(&ready, 1, 5000) > 0 ? sendmsg(ready.fd, &header, MSG_NOSIGNAL | MSG_DONTWAIT) : 0;
    if (count <= 0) return;
    rest = rest.subspan(count);
  }
}

bool Script::Channel::read_more() {
  std::array<char, 65536> buffer;  // NOLINT(cppcoreguidelines-pro-type-member-init): it is filled next
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  iovec part{buffer.data(), buffer.size()};
  msghdr header{.msg_iov = &part, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
  const ssize_t count = closed ? 0 : recvmsg(socket.get(), &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  closed = count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR);
  if (count <= 0) return false;
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header); rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
    int fd = -1;
    std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    descriptors.emplace_back(fd, "take the script's memory");
  }
  unread.append(buffer.data(), count);
  return true;
}

std::optional<Message> Script::Channel::take() {
  std::size_t end = 0;
  while ((end = unread.find('\n')) == std::string::npos) {
    if (unread.size() > max_message)
      throw Error(fmt::format("the script sent more than {} bytes of metrics and meta", max_message));
    if (!read_more()) return std::nullopt;
  }
  Message message{Json::parse(unread.substr(0, end))};
  unread.erase(0, end + 1);
  if (!message.body.value("descriptor", false)) return message;
  if (descriptors.empty()) throw Error("the script's memory has not come with its message");
  message.memory = std::move(descriptors.front());
  descriptors.pop_front();
  return message;
}

void Script::log_output(Context& context, bool last) {
  while (lines_.size() < max_message && read_output(output_.first.get(), lines_)) {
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

std::optional<Message> Script::next_message() {
  for (auto& [rank, channel] : channels_) {
    auto message = channel.take();
    if (message && message->type() == "hello" && message->memory) {
      channels_.emplace(message->body.at("rank").get<int>(), Channel{std::move(*message->memory)});
      return next_message();
    }
    if (message) {
      message->rank = rank;
      return message;
    }
    if (channel.closed && several_ && rank != launcher) {
      Message last{{{"type", "gone"}}, rank};
      channels_.erase(last.rank);
      return last;
    }
  }
  return std::nullopt;
}

std::optional<Message> Script::receive(Context& context, const std::function<bool()>& give_up) {
  while (!give_up()) {
    const bool over = ended().has_value();
    auto message = next_message();
    log_output(context, over);
    if (message && message->rank == launcher && message->type() == "no sandbox")
      throw FatalError(fmt::format("{} has policy.sandbox, and this machine cannot make one, so it runs no script: {}",
                                   context.on_server() ? "server.yml" : "site.yml",
                                   message->body.at("text").get<std::string>()));
    if (message || over) return message;
    std::vector waiting{pollfd{.fd = output_.first.get(), .events = POLLIN}};
    for (const auto& [rank, channel] : channels_)
      if (!channel.closed) waiting.push_back({.fd = channel.socket.get(), .events = POLLIN});
    // With no socket left, only its exit is to come.
    poll(waiting.data(), waiting.size(), waiting.size() > 1 ? 20 : 1);
  }
  return std::nullopt;
}

void Script::stop(Context& context) {
  send(launcher, {{"type", "abort"}});
  if (!process_.wait_for(std::chrono::seconds(4))) process_.stop({});
  log_output(context, true);
}

}  // namespace muster::python
