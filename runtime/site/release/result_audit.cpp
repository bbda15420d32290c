#include "site/release/result_audit.hpp"

#include <cmath>
#include <fstream>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "core/base/audit.hpp"
#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"

namespace muster {
namespace {

/// Lists the entries that are the site's own, rather than the task's coming back. Past a limit it gives their digest.
void add_entries(Metadata& details, const std::string& name, const Entries& entries, const Entries& of_task) {
  constexpr std::size_t most = 50;
  constexpr std::size_t longest = 500;
  if (entries.empty()) return;
  const Metadata given = decode_entries(of_task);
  std::string all;
  bool cut = false;
  for (std::size_t count = 0; auto& [key, value] : decode_entries(entries)) {
    if (given.contains(key) && given.at(key) == value) continue;
    const std::string text = to_string(value);
    all += fmt::format("{}={}\n", key, text);
    cut = cut || count == most || key.size() > longest || text.size() > longest;
    if (count++ < most)
      details[name + "." + key.substr(0, longest)] = text.size() > longest ? text.substr(0, longest) : value;
  }
  if (cut) details.insert({{name + "_bytes", std::ssize(all)}, {name + "_sha256", sha256(all)}});
}

}  // namespace

Metadata audit_details(const Answer& answer, const proto::ReleaseFacts& facts, const proto::Task& task) {
  const proto::Result& message = answer.message;
  Metadata details{{"job", message.peer().job()},
                   {"task", task.name().substr(0, 200)},
                   {"round", task.round()},
                   {"bytes", static_cast<std::int64_t>(answer.tensors.size())},
                   {"sha256", sha256(answer.tensors)}};
  if (facts.masked()) details["masked"] = true;
  if (facts.step())
    details["release"] = std::string("a step of secure aggregation");
  else if (message.status() == static_cast<std::uint32_t>(Status::ok))
    details["samples"] = message.head().samples();
  else
    details["cause"] = message.cause();
  if (message.head().has_weight()) details["weight"] = message.head().weight();
  for (const auto& [split, count] : message.changed_splits()) details["changes." + split] = std::int64_t{count};
  if (message.number_marks()) details["number_marks"] = true;
  if (facts.has_kind()) details["release"] = std::string(describe(static_cast<ReleaseKind>(facts.kind())));
  if (facts.has_rows()) details["rows"] = static_cast<std::int64_t>(facts.rows());
  if (!facts.datasets().empty()) details["datasets"] = fmt::to_string(fmt::join(facts.datasets(), ", "));
  if (!message.notes().empty()) details["note"] = fmt::to_string(fmt::join(message.notes(), "; "));
  if (const auto sparse = std::ranges::count(message.head().packed(), proto::Packed::ROWS, &proto::Packed::choice))
    details["sparse_tensors"] = sparse;
  if (message.head().unchanged_size() > 0) details["unchanged_tensors"] = message.head().unchanged_size();
  if (const proto::Spending& spent = message.privacy(); message.has_privacy()) {
    details["releases"] = static_cast<std::int64_t>(spent.releases());
    if (std::isfinite(spent.epsilon())) details["epsilon"] = spent.epsilon();
    if (spent.has_record())
      details.insert({{"record_epsilon", spent.record().epsilon()}, {"record_delta", spent.record().delta()}});
  }
  for (const auto& metric : message.head().metrics()) details["metrics." + metric.name()] = metric.value();
  add_entries(details, "meta", message.head().meta(), task.head().meta());
  add_entries(details, "properties", message.peer().properties(), {});
  return details;
}

std::map<std::string, std::uint64_t> audited_releases(const std::filesystem::path& workspace, const std::string& site) {
  std::map<std::string, std::uint64_t> releases;
  for (const std::filesystem::path& file : audit_files(workspace)) {
    std::ifstream log(file);
    for (std::string line; std::getline(log, line);) {
      if (line.find("epsilon\":") == std::string::npos) continue;
      const auto entry = nlohmann::json::parse(line, nullptr, false);
      if (!entry.is_object() || entry.value("who", "") != site) continue;
      if (!entry.contains("epsilon") && !entry.contains("record_epsilon")) continue;
      // Release 1 did not number them.
      std::uint64_t& count = releases[entry.value("job", "")];
      count = std::max(count, entry.value("releases", std::uint64_t{1}));
    }
  }
  return releases;
}

}  // namespace muster
