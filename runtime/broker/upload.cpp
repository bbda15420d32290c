#include "broker/upload.hpp"

namespace muster {

std::size_t Upload::receive(std::size_t offset, Incoming& request) {
  std::unique_lock lock(mutex_);
  const std::uint64_t turn = ++turn_;
  if (offset != received_) return received_;
  if (request.remaining() > size_ - received_) throw InputError("the result has more bytes than it announced");
  lock.unlock();
  request.each_chunk([&](std::span<const std::byte> chunk) {
    const std::scoped_lock writing(mutex_);
    if (turn != turn_) throw NetworkError("a newer connection has taken over the upload");
    slot_->write(received_, chunk);
    received_ += chunk.size();
  });
  lock.lock();
  return received_;
}

}  // namespace muster
