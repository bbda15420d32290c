#include "server/results/record_json.hpp"

#include <muster/record_privacy.hpp>

#include "core/tensor/payload_codec.hpp"
#include "rounds/job_state.hpp"

namespace muster {
namespace {

double hundredths(double value) { return std::round(value * 100) / 100; }

Json requests_json(const proto::RoundRecord::Requests& requests) {
  std::uint64_t refused = 0;
  Json reasons = Json::object();
  for (const auto& [reason, count] : requests.refused()) {
    reasons[reason] = count;
    refused += count;
  }
  return {{"total", requests.accepted() + refused},
          {"accepted", requests.accepted()},
          {"refused", refused},
          {"reasons", reasons}};
}

}  // namespace

std::string dump(const Json& json, int indent) { return json.dump(indent, ' ', false, Json::error_handler_t::replace); }

Json metadata_json(const Metadata& metadata) {
  Json json = Json::object();
  for (const auto& [key, value] : metadata) std::visit([&](const auto& held) { json[key] = held; }, value);
  return json;
}

Json metrics_json(const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups) {
  Json json = Json::object();
  for (const auto& group : groups) json[group.name()] = decode_group(group);
  return json;
}

Json averaged_json(const google::protobuf::RepeatedPtrField<proto::MetricGroup>& groups) {
  Json names = Json::array();
  for (const auto& group : groups)
    if (group.averaged()) names.push_back(group.name());
  return names;
}

Json best_json(const google::protobuf::RepeatedPtrField<proto::Checkpoint::Best>& kept) {
  Json best = Json::object();
  for (const auto& one : kept) {
    Json& entry = best[one.group().name()] = {{"round", one.sequence()}, {"metrics", decode_group(one.group())}};
    if (!one.other_splits().empty()) entry["other_splits"] = metrics_json(one.other_splits());
  }
  return best;
}

Json spending_json(const proto::Spending& spent) {
  Json datasets = Json::object();
  for (const auto& dataset : spent.datasets()) {
    datasets[dataset.name()] = {{"epsilon", dataset.epsilon()},
                                {"delta", dataset.delta()},
                                {"budget", dataset.has_budget() ? Json(dataset.budget()) : Json()}};
    if (dataset.by_record()) datasets[dataset.name()]["unit"] = "record";
  }
  Json json{
      {"epsilon", spent.epsilon()}, {"delta", spent.delta()}, {"releases", spent.releases()}, {"datasets", datasets}};
  if (const auto& record = spent.record(); spent.has_record())
    json["record"] = {{"epsilon", record.epsilon()},
                      {"delta", record.delta()},
                      {"covers_all", record.covers_all()},
                      {"meaning", explain_record_privacy(record.epsilon(), record.delta())}};
  return json;
}

Json attempt_json(const proto::RoundRecord& attempt) {
  Json sites = Json::object();
  for (const auto& site : attempt.sites()) {
    Json& entry = sites[site.name()] = metadata_json(decode_entries(site.notes()));
    entry.update({{"status", site.status()}, {"samples", site.samples()}});
    if (site.metrics_size() > 0) entry["metrics"] = metrics_json(site.metrics());
    for (const auto& span : site.spans())
      entry["spans"].push_back({span.task(), hundredths(span.begin()), hundredths(span.end())});
    if (site.has_privacy()) entry["epsilon"] = site.privacy().epsilon();
    if (site.privacy().has_record()) entry["record_epsilon"] = site.privacy().record().epsilon();
    if (!site.cause().empty()) entry["cause"] = site.cause();
    if (!site.warnings().empty()) entry["warnings"] = site.warnings();
  }
  Json json{{"controller", attempt.controller()},
            {"round", attempt.round()},
            {"sequence", attempt.sequence()},
            {"attempt", attempt.attempt()},
            {"result", attempt.ok() ? "ok" : "failed"},
            {"reason", attempt.reason()},
            {"ended_s", attempt.ended_at()},
            {"duration_ms", hundredths(attempt.duration_ms())},
            {"bytes",
             {{"down", attempt.bytes_down()},
              {"up", attempt.bytes_up()},
              {"saved", {{"down", attempt.saved_down()}, {"up", attempt.saved_up()}}}}},
            {"requests",
             {{"join", requests_json(attempt.joins())},
              {"fetch", requests_json(attempt.fetches())},
              {"result", requests_json(attempt.results())}}},
            {"sites", sites},
            {"metrics", metrics_json(attempt.metrics())},
            {"averaged", averaged_json(attempt.metrics())}};
  if (!attempt.text().empty()) json["text"] = attempt.text();
  return json;
}

}  // namespace muster
