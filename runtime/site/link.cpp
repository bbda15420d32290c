#include "site/link.hpp"

#include <array>
#include <cerrno>

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

namespace muster {
namespace {

/// Calls `move`, a send or a receive, until all of the bytes have moved.
template <class Byte, class Move>
bool whole(std::span<Byte> bytes, Move move) {
  while (!bytes.empty()) {
    const ssize_t count = TEMP_FAILURE_RETRY(move(bytes.data(), bytes.size()));
    if (count <= 0) return false;
    bytes = bytes.subspan(count);
  }
  return true;
}

}  // namespace

std::pair<Descriptor, Descriptor> Link::make_ends() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw_system_error("cannot make a socket for a worker");
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Link::Link(Descriptor socket) : socket_(std::move(socket)) {}

void Link::send(const std::string& message) {
  const auto put = [this](const void* data, std::size_t size) {
    return ::send(socket_.get(), data, size, MSG_NOSIGNAL);
  };
  const std::uint64_t size = message.size();
  const std::scoped_lock lock(sending_);
  if (!whole(std::as_bytes(std::span(&size, 1)), put) || !whole(std::span(message), put))
    shutdown(socket_.get(), SHUT_WR);
}

bool Link::ready(Duration time) const {
  pollfd waiting{.fd = socket_.get(), .events = POLLIN};
  return poll(&waiting, 1, static_cast<int>(time.count())) > 0;
}

std::optional<std::string> Link::receive() {
  const auto get = [this](void* data, std::size_t size) { return recv(socket_.get(), data, size, 0); };
  std::uint64_t size = 0;
  if (!whole(std::as_writable_bytes(std::span(&size, 1)), get) || size > (1U << 30U)) return std::nullopt;
  std::string message(size, '\0');
  return whole(std::span(message), get) ? std::optional(std::move(message)) : std::nullopt;
}

void Link::stop_receiving() { shutdown(socket_.get(), SHUT_RD); }

}  // namespace muster
