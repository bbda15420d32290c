#include "server/results/tensorboard.hpp"

#include <bit>

#include <absl/crc/crc32c.h>

#include "core/base/file.hpp"
#include "core/base/log.hpp"
#include "server/results/tensorboard.pb.h"

namespace muster {
namespace {

static_assert(std::endian::native == std::endian::little);

std::string bytes_of(auto number) { return {reinterpret_cast<const char*>(&number), sizeof number}; }

std::string with_checksum(const std::string& bytes) {
  const auto crc = static_cast<std::uint32_t>(absl::ComputeCrc32c(bytes));
  return bytes + bytes_of(std::uint32_t{std::rotr(crc, 15) + 0xa282ead8U});
}

/// A TFRecord: the length and then the contents, each with a masked CRC-32C.
std::string record_of(const proto::BoardEvent& event) {
  const std::string contents = event.SerializeAsString();
  return with_checksum(bytes_of(std::uint64_t{contents.size()})) + with_checksum(contents);
}

proto::BoardEvent event_at(double time, std::int64_t step) {
  proto::BoardEvent event;
  event.set_wall_time(time);
  event.set_step(step);
  return event;
}

void add_scalar(proto::BoardEvent& event, std::string_view tag, double value) {
  auto& scalar = *event.mutable_summary()->add_scalars();
  scalar.set_tag(printable(tag.substr(0, 300)));
  scalar.set_value(static_cast<float>(value));
}

proto::BoardEvent event_of(const proto::RoundRecord& round,
                           const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups) {
  proto::BoardEvent event = event_at(round.ended_at(), round.sequence());
  for (const auto& group : groups)
    for (const auto& metric : group.metrics()) add_scalar(event, group.name() + "/" + metric.name(), metric.value());
  return event;
}

void add_run(FileSet& files, const std::string& run, const Bytes& records) {
  proto::BoardEvent first;
  first.set_file_version("brain.Event:2");
  Blob contents(record_of(first));
  contents.append(records);
  files.add(fmt::format("tensorboard/{}/events.out.tfevents.muster", run), contents.lazily_joined());
}

}  // namespace

std::string point_event(std::string_view name, double value, std::int64_t step) {
  proto::BoardEvent event =
      event_at(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(), step);
  add_scalar(event, name, value);
  return record_of(event);
}

void add_tensorboard(FileSet& files, const std::vector<proto::RoundRecord>& attempts,
                     const std::filesystem::path& points_folder) {
  std::map<std::string, std::string> runs{{"server", ""}};
  for (const proto::RoundRecord& round : attempts) {
    if (!round.ok()) continue;
    proto::BoardEvent event = event_of(round, round.metrics());
    add_scalar(event, "round/duration_ms", round.duration_ms());
    add_scalar(event, "round/bytes_down", static_cast<double>(round.bytes_down()));
    add_scalar(event, "round/bytes_up", static_cast<double>(round.bytes_up()));
    runs["server"] += record_of(event);
    for (const auto& site : round.sites())
      if (!site.metrics().empty()) runs["sites/" + site.name()] += record_of(event_of(round, site.metrics()));
  }
  for (const auto& [run, records] : runs) add_run(files, run, Bytes::copy_of(records));
  if (std::filesystem::exists(points_folder))
    for (const auto& entry : std::filesystem::directory_iterator(points_folder))
      add_run(files, "reported/" + entry.path().filename().string(), unopened_file_bytes(entry.path()));
}

}  // namespace muster
