#pragma once

#include <functional>
#include <string>

#include "client/channel.hpp"
#include "client/client.hpp"
#include "client/tensor_cache.hpp"

namespace muster {

/// A worker's channel over TLS. A transfer that is cut goes on from where it stopped, and tensors that the worker
/// has just had are not fetched again.
class ServerChannel final : public Channel {
 public:
  using Reporter = std::function<void(const proto::Report&)>;

  ServerChannel(
      Client client, std::string job, Duration fetch_interval, const Log& log, Reporter reporter,
      std::function<void()> before_send = [] {})
      : client_(std::move(client)),
        job_(std::move(job)),
        log_(log),
        backoff_(log, fetch_interval),
        reporter_(std::move(reporter)),
        before_send_(std::move(before_send)) {}

  /// Each fetch names these, so that the server knows them before it hands out a task, also after it has restarted.
  /// `external` are the sites that have no rows to train on.
  void announce(std::vector<proto::PluginUse> plugins, std::vector<std::string> external) {
    plugins_ = std::move(plugins);
    external_ = std::move(external);
  }

  Fetched fetch(const std::stop_token& stop) override;
  bool send(const Cleared& result, const std::stop_token& stop) override {
    before_send_();
    return deliver(result.answer(), stop) != proto::Receipt::PARTIAL;
  }
  /// Like send(), but returns the server's verdict. That is PARTIAL if `stop` was requested first.
  proto::Receipt::Verdict deliver(const Answer& answer, const std::stop_token& stop);
  void pause(Duration time, const std::stop_token& stop) override { AbortSignal(stop).wait_for(time); }
  void report(const proto::Report& report) override { reporter_(report); }

 private:
  Client client_;
  std::string job_;
  Log log_;
  Backoff backoff_;
  Reporter reporter_;
  std::function<void()> before_send_;
  std::vector<proto::PluginUse> plugins_;
  std::vector<std::string> external_;
  TensorCache cache_;
};

}  // namespace muster
