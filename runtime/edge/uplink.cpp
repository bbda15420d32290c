#include "edge/uplink.hpp"

#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr Duration tick(50);
constexpr std::size_t max_queued_bytes = std::size_t{64} << 20U;

}  // namespace

void Uplink::send(proto::Report report) {
  if (report.ByteSizeLong() > 2 * max_metadata_bytes) return;
  const std::scoped_lock lock(mutex_);
  queued_bytes_ += reports_.emplace_back(std::move(report)).ByteSizeLong();
  for (; queued_bytes_ > max_queued_bytes; reports_.pop_front()) queued_bytes_ -= reports_.front().ByteSizeLong();
}

void Uplink::refresh(bool complete) {
  const std::scoped_lock lock(mutex_);
  stale_ = true;
  complete_ = complete_ || complete;
}

proto::News Uplink::gather() {
  proto::News news;
  std::unique_lock lock(mutex_);
  news.set_complete(std::exchange(complete_, false));
  const bool stale = std::exchange(stale_, false);
  for (std::size_t bytes = 0; !reports_.empty() && bytes < max_metadata_bytes / 2; reports_.pop_front()) {
    const std::size_t size = (*news.add_reports() = std::move(reports_.front())).ByteSizeLong();
    bytes += size;
    queued_bytes_ -= size;
  }
  lock.unlock();
  if (news.complete()) certificates_sent_.clear();
  if (const std::uint64_t changes = roster_.changes(); std::exchange(roster_changes_, changes) == changes && !stale)
    return news;
  for (proto::Presence& one : roster_.presence()) {
    // The server keeps no certificate of one that it has barred, so each arrival brings it again.
    const std::string state = one.online() || one.other_protocol() != 0 ? one.certificate() : "";
    if (std::exchange(certificates_sent_[one.name()], state) == state && !news.complete()) one.clear_certificate();
    *news.add_below() = std::move(one);
  }
  return news;
}

void Uplink::run(const std::stop_token& stop, const std::function<void(proto::News&)>& add) {
  for (Backoff backoff(Log(), std::chrono::seconds(2)); !AbortSignal(stop).wait_for(tick);) {
    roster_.sweep();
    proto::News news = gather();
    add(news);
    if (news.ByteSizeLong() == 0) continue;
    try {
      client_.call(route::news, {news.SerializeAsString()}, stop);
      backoff.succeeded();
    } catch (const Error& error) {
      // What must arrive is state, which the next news has again. The heartbeat says why the server is out of reach.
      log_.write(LogLevel::debug, error.what());
      refresh(true);
      backoff.failed(error.what(), stop);
    }
  }
}

}  // namespace muster
