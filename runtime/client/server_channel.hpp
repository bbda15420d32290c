#pragma once

#include <functional>
#include <string>

#include "client/channel.hpp"
#include "client/client.hpp"
#include "client/tensor_cache.hpp"

namespace muster {

/// A worker's channel over TLS. A transfer that is cut goes on from where it stopped, and tensors that the worker
/// has just had are not fetched again. The request for the next task travels right behind each result, so a task costs
/// one round trip.
class ServerChannel final : public Channel {
 public:
  using Reporter = std::function<void(const proto::Report&)>;

  /// `before_send` is told whether it may wait for the server, which on a long link it may only near the job's end.
  ServerChannel(
      Client client, std::string job, Duration fetch_interval, const Log& log, Reporter reporter,
      std::function<void(bool may_wait)> before_send = [](bool) {})
      : client_(std::move(client)),
        job_(std::move(job)),
        log_(log),
        fetch_interval_(fetch_interval),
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
  bool send(const Cleared& result, const std::stop_token& stop) override;
  /// Like send(), but returns the server's verdict. That is PARTIAL if `stop` was requested first.
  proto::Receipt::Verdict deliver(const Answer& answer, const std::stop_token& stop, bool asks_for_more = false);
  void pause(Duration time, const std::stop_token& stop) override { AbortSignal(stop).wait_for(time); }
  void report(const proto::Report& report) override { reporter_(report); }

 private:
  proto::Fetch next_fetch(const std::stop_token& stop);
  /// Sends one stream's stretch of a result, until that has arrived or the server has given its verdict.
  proto::Receipt send_stream(Client& client, proto::Result message, const Blob& tensors, bool asks_for_more,
                             const std::stop_token& stop);

  Client client_;
  Streams streams_{client_};
  std::string job_;
  Log log_;
  Duration fetch_interval_;
  Backoff backoff_;
  Reporter reporter_;
  std::function<void(bool may_wait)> before_send_;
  std::vector<proto::PluginUse> plugins_;
  std::vector<std::string> external_;
  TensorCache cache_{streams_};
  /// The next fetch, if its request has been sent ahead.
  std::optional<proto::Fetch> asked_ahead_;
  bool in_last_round_ = false;
};

}  // namespace muster
