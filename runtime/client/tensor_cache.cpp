#include "client/tensor_cache.hpp"

#include "wire/routes.hpp"

namespace muster {

void TensorCache::describe_in(proto::Fetch& request, const std::stop_token& stop) const {
  request.set_have_digest(digest_);
  request.mutable_lacking()->Assign(lacking_.limits().begin(), lacking_.limits().end());
  request.set_streams(streams_.needed(stop));
}

void TensorCache::store(const ByteRanges& ranges, Incoming& reply, std::size_t& stored) {
  constexpr std::size_t chunk = std::size_t{256} << 10U;
  if (reply.remaining() != ranges.size()) throw Error("the server has sent other bytes of the task than it says");
  std::vector<std::byte> buffer(tensors_.in_memory() ? 0 : chunk);
  for (std::size_t i = 0; i < ranges.limits().size(); i += 2) {
    for (std::size_t at = ranges.limits()[i]; at < ranges.limits()[i + 1]; at += chunk) {
      const std::size_t count = std::min(chunk, ranges.limits()[i + 1] - at);
      const auto piece = buffer.empty() ? tensors_.edit().subspan(at, count) : std::span(buffer).first(count);
      reply.read(piece);
      if (!buffer.empty()) tensors_.write(at, piece);
      stored += count;
    }
  }
}

Bytes TensorCache::receive(const proto::Fetch& request, const proto::Task& task, Incoming& reply,
                           const std::stop_token& stop) {
  if (task.size() == 0) return {};
  const ByteRanges wanted = ByteRanges::parse(task.lacking(), task.size());
  const std::size_t count = streams_for(wanted.size(), request.streams());
  if (wanted.size() == task.size() && task.passing() && count == 1) return reply.to_bytes();
  if (wanted.size() == task.size()) {
    // The old tensors go first, so that the new ones can have their room.
    digest_.clear();
    tensors_ = {};
    tensors_ = Bytes::reserve(task.size());
  } else if (tensors_.size() != task.size()) {
    digest_.clear();
    throw Error("the server has sent changes to other tensors than the site has");
  } else if (wanted.size() > 0) {
    // This takes a copy if a result still shares them.
    tensors_.write(0, {});
  }
  digest_ = task.digest();
  const auto stretch = [&](std::size_t stream, std::size_t from = 0) {
    return wanted.slice(stream_start(wanted.size(), count, stream) + from,
                        stream_start(wanted.size(), count, stream + 1));
  };
  std::vector<std::size_t> stored(count);
  const auto take_stock = [&] {
    lacking_ = {};
    for (std::size_t stream = 0; stream < count; ++stream) lacking_.add(stretch(stream, stored[stream]));
    progress_ += wanted.size() - lacking_.size();
  };
  try {
    streams_.run(count, [&](Client& client, std::size_t stream) {
      const ByteRanges own = stretch(stream);
      if (stream == 0) return store(own, reply, stored[0]);
      proto::Fetch more;
      more.set_job(request.job());
      more.set_have_digest(task.digest());
      more.mutable_lacking()->Assign(own.limits().begin(), own.limits().end());
      client.call(
          route::more_tensors, {more.SerializeAsString()}, [&](Incoming& part) { store(own, part, stored[stream]); },
          stop);
    });
  } catch (...) {
    take_stock();
    throw;
  }
  take_stock();
  return tensors_;
}

}  // namespace muster
