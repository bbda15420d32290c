#include "broker/upload.hpp"

#include "wire/routes.hpp"

namespace muster {

std::size_t Upload::receive(std::size_t offset, Incoming& request, std::size_t number) {
  if (number >= streams_.size()) throw InputError("the result has no such stream");
  Stream& stream = streams_[number];
  const std::size_t start = stream_start(contents_.size(), streams_.size(), number);
  const std::size_t end = stream_start(contents_.size(), streams_.size(), number + 1);
  std::unique_lock lock(stream.mutex);
  const std::uint64_t turn = ++stream.turn;
  if (offset != start + stream.received) return start + stream.received;
  if (request.remaining() > end - offset) throw InputError("the result has more bytes than it announced");
  lock.unlock();
  request.each_chunk([&](std::span<const std::byte> chunk) {
    const std::scoped_lock writing(stream.mutex);
    if (turn != stream.turn) throw NetworkError("a newer connection has taken over the upload");
    contents_.write(start + stream.received, chunk);
    stream.received += chunk.size();
    missing_ -= chunk.size();
  });
  lock.lock();
  return start + stream.received;
}

}  // namespace muster
