#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace muster {

/// All parties must speak the same version. It rises with a release whose messages an older peer would misread.
inline constexpr int protocol_version = 2;

/// The most bytes that a control message may have.
inline constexpr std::size_t max_control_bytes = std::size_t{16} << 20U;

/// For a task, a result or a side message apart from its tensors. A few of them still fit in one control message.
inline constexpr std::size_t max_metadata_bytes = std::size_t{4} << 20U;

/// Tensors up to this size go to a cluster's follower with each task. It asks for larger ones once, by their digest.
inline constexpr std::size_t small_tensor_bytes = std::size_t{64} << 10U;

/// One connection has only so many bytes under way, by default 4 MiB on Linux, which at 100 ms is 340 Mbit/s. A larger
/// transfer over a long link is therefore divided among several streams.
inline constexpr std::size_t stream_window_bytes = std::size_t{4} << 20U;
inline constexpr std::size_t max_streams = 8;

/// How many of the streams that are `offered` a transfer of this size takes.
constexpr std::size_t streams_for(std::size_t size, std::size_t offered) {
  return std::clamp<std::size_t>(std::min(offered, size / stream_window_bytes), 1, max_streams);
}

/// Where a stream's stretch of a transfer begins. For the stream after the last, that is the transfer's end.
constexpr std::size_t stream_start(std::size_t size, std::size_t streams, std::size_t stream) {
  return stream == streams ? size : size / streams * stream;
}

/// A site whose owner approves each job is offered the oldest of the open jobs, up to this many.
inline constexpr std::size_t max_offers = 200;

/// Whether two lists hold equal Protobuf messages, which have no maps.
template <class List, class Other>
bool same_messages(const List& one, const Other& other) {
  const auto bytes_of = [](const auto& message) { return message.SerializeAsString(); };
  return std::ranges::equal(one, other, {}, bytes_of, bytes_of);
}

/// How long the server holds a request whose sender will wait `asked_ms`.
constexpr std::chrono::milliseconds hold_for(std::uint64_t asked_ms) {
  return std::chrono::milliseconds(asked_ms > 20'000 ? 20'000 : asked_ms);
}

/// How the name begins of each version of its state that a site saves in this round.
inline std::string state_prefix(int controller, int round) {
  return std::to_string(controller) + "-" + std::to_string(round) + "-";
}

/// Every route is a POST.
namespace route {
inline constexpr std::string_view heartbeat = "/v1/site/heartbeat";
inline constexpr std::string_view report = "/v1/site/report";
inline constexpr std::string_view bundle = "/v1/site/bundle";
inline constexpr std::string_view fetch = "/v1/site/fetch";
inline constexpr std::string_view result = "/v1/site/result";
/// The further streams of a task's tensors.
inline constexpr std::string_view more_tensors = "/v1/site/tensors";
inline constexpr std::string_view shared_result = "/v1/site/shared-result";
inline constexpr std::string_view hello = "/v1/site/hello";
/// Open to any certificate of the project, even a revoked one, whose holder needs the list to ask for another.
inline constexpr std::string_view revocations = "/v1/site/revocations";
inline constexpr std::string_view inspect = "/v1/site/inspect";

/// Stands for any request of a site or an edge that was refused for its protocol version, which is its control message.
inline constexpr std::string_view other_protocol = "/v1/site/other-protocol";

inline constexpr std::string_view assignments = "/v1/edge/assignments";
inline constexpr std::string_view news = "/v1/edge/news";

inline constexpr std::string_view forward = "/v1/server/forward";
inline constexpr std::string_view tensors = "/v1/server/tensors";

inline constexpr std::string_view servers = "/v1/admin/servers";
inline constexpr std::string_view drain = "/v1/admin/server/drain";
inline constexpr std::string_view sites = "/v1/admin/sites";
inline constexpr std::string_view disable = "/v1/admin/site/disable";
inline constexpr std::string_view enable = "/v1/admin/site/enable";
inline constexpr std::string_view certificates = "/v1/admin/certificates";
inline constexpr std::string_view revoke = "/v1/admin/certificate/revoke";
inline constexpr std::string_view jobs = "/v1/admin/jobs";
inline constexpr std::string_view submit = "/v1/admin/job/submit";
inline constexpr std::string_view status = "/v1/admin/job/status";
inline constexpr std::string_view watch = "/v1/admin/job/watch";
inline constexpr std::string_view rounds = "/v1/admin/job/rounds";
inline constexpr std::string_view logs = "/v1/admin/job/logs";
inline constexpr std::string_view stats = "/v1/admin/job/stats";
inline constexpr std::string_view abort = "/v1/admin/job/abort";
inline constexpr std::string_view abort_task = "/v1/admin/job/abort-task";
inline constexpr std::string_view pause = "/v1/admin/job/pause";
inline constexpr std::string_view resume = "/v1/admin/job/resume";
inline constexpr std::string_view retune = "/v1/admin/job/retune";
inline constexpr std::string_view download = "/v1/admin/job/download";
inline constexpr std::string_view source = "/v1/admin/job/source";
inline constexpr std::string_view remove = "/v1/admin/job/delete";
}  // namespace route

/// The most bytes that the control message of a request to this route may have. Only those that carry a manifest, a
/// result, a report or revocations may be large.
constexpr std::size_t control_limit(std::string_view path) {
  constexpr std::size_t small = std::size_t{64} << 10U;
  for (const std::string_view large :
       {route::result, route::assignments, route::news, route::report, route::forward, route::submit, route::revoke})
    if (path == large) return max_control_bytes;
  return path == route::heartbeat ? 16 * small : small;
}

/// The side messages that the runtime itself handles.
namespace topic {
inline constexpr std::string_view abort_task = "abort_task";
inline constexpr std::string_view end_run = "end_run";
inline constexpr std::string_view get_stats = "get_stats";
/// A line for the site's log, such as why its result was refused.
inline constexpr std::string_view notice = "notice";
}  // namespace topic

}  // namespace muster
