#pragma once

// For test kits and tests, which call a broker with no socket.

#include "broker/roster.hpp"
#include "wire/http.hpp"

namespace muster {

/// A request's body that lies in memory.
class MemoryMessage final : MessageSource {
 public:
  explicit MemoryMessage(const Blob& blob = {}) : bytes_(blob.joined()), incoming_(*this, "", bytes_.size()) {}
  Incoming& incoming() { return incoming_; }

 private:
  void read(std::span<std::byte> out) override {
    std::ranges::copy(bytes_.view().subspan(std::exchange(offset_, offset_ + out.size()), out.size()), out.begin());
  }
  bool closed_by_peer() const override { return false; }
  std::string peer_certificate() const override { return ""; }

  Bytes bytes_;
  std::size_t offset_ = 0;
  Incoming incoming_;
};

inline void send_heartbeat(Roster& roster, const std::string& site) {
  proto::Heartbeat beat;
  beat.set_first(true);
  beat.set_instance(1);
  beat.set_max_jobs(1);
  roster.heartbeat({.name = site, .role = Role::site}, beat, "server", {});
}

}  // namespace muster
