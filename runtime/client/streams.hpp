#pragma once

#include <deque>

#include "client/client.hpp"

namespace muster {

/// A client's further connections, with which a large transfer fills a long link. They are made on first use, and kept.
/// For the client's thread.
class Streams {
 public:
  explicit Streams(Client& first) : first_(first) {}

  /// How many streams the link needs, by its round trip. Throws as a call does.
  std::size_t needed(const std::stop_token& stop);
  /// Calls `work` for all of so many streams at once. Stream 0 has the first client, and this thread. Rethrows the
  /// first exception once all have returned.
  void run(std::size_t count, const std::function<void(Client& client, std::size_t stream)>& work);

 private:
  Client& first_;
  std::deque<Client> others_;
};

}  // namespace muster
