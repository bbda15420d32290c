#include "job_progress.hpp"

#include <muster/metrics.hpp>
#include <muster/text.hpp>

#include "status_line.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

bool is_over(const Json& status) {
  return status["state"] == "completed" || status["state"] == "failed" || status["state"] == "aborted";
}

/// A tally has more metrics than a line has room for. Masks have no AUC, and IoU takes its place.
bool is_headline(const std::string& name, const Json& metrics) {
  if (name == "iou_macro") return !metrics.contains("auc");
  return !known_metrics().contains(name) || matches_any({"loss", "accuracy", "auc", "rmse", "r2"}, name);
}

std::string round_line(const Json& attempt, const Json& status) {
  const std::string rounds = status["rounds"].dump();
  const std::string head = fmt::format("round {:>{}}/{}", attempt["sequence"].dump(), rounds.size(), rounds);
  if (attempt["result"] != "ok")
    return fmt::format("{}  attempt {} failed: {}", head, attempt["attempt"].dump(),
                       attempt["reason"].get<std::string>());
  const std::string metrics = format_metrics(attempt["metrics"]);
  return fmt::format("{}  {} site{}  {:.2f}s{}", head, attempt["sites"].dump(), attempt["sites"] == 1 ? "" : "s",
                     attempt["duration_ms"].get<double>() / 1000, metrics.empty() ? "" : "  " + metrics);
}

/// Without a terminal, it says only what holds a job up.
void show(StatusLine& line, const Json& status) {
  const std::string reason = status["reason"];
  line.show(status["round"].get<double>() / std::max(status["rounds"].get<double>(), 1.0), reason,
            status["state"] != "running" || reason.find("(lost)") != std::string::npos);
}

}  // namespace

Json follow_job(Admin& admin, const std::string& job, const FollowOptions& options) {
  proto::JobRequest request = Admin::request(job);
  StatusLine line;
  std::size_t warned = 0;
  Backoff backoff(Log("muster"), std::chrono::seconds(2));
  for (bool first = true; !options.stop.stop_requested(); first = false) {
    if (options.check) options.check();
    Json status;
    try {
      status = admin.call(options.rounds != nullptr ? route::watch : route::status, {request.SerializeAsString()},
                          options.stop);
    } catch (const NetworkError& error) {
      if (first && !options.stop.stop_requested()) throw;
      line.clear();
      backoff.failed(error.what(), options.stop);
      continue;
    }
    backoff.succeeded();
    line.clear();
    const Json attempts = status.value("attempts", Json::array());
    status.erase("attempts");
    for (const Json& attempt : attempts)
      fmt::print(options.rounds, "{}\n", options.json ? attempt.dump() : printable(round_line(attempt, status)));
    for (; warned < status["warnings"].size(); ++warned)
      fmt::print(stderr, "warning: {}\n", printable(status["warnings"][warned].get<std::string>()));
    if (is_over(status) && attempts.empty()) return status;
    if (!is_over(status)) show(line, status);
    request.set_after(request.after() + attempts.size());
    request.set_seen(status["state"].get<std::string>());
  }
  throw Error("interrupted");
}

void require_completed(const Json& status) {
  if (status["state"] == "completed") return;
  throw Error(fmt::format("job {} {}: {}", status["id"].get<std::string>(),
                          status["state"] == "failed" ? "failed" : "was aborted", status["reason"].get<std::string>()));
}

std::string format_metrics(const Json& groups) {
  std::string text;
  for (const auto& [group, metrics] : groups.items())
    for (const auto& [name, value] : metrics.items())
      if (is_headline(name, metrics))
        text += fmt::format("{}{} {} {}", text.empty() ? "" : "  ", group, name,
                            value.is_number() ? fmt::format("{:#.4g}", value.get<double>()) : "undefined");
  return text;
}

}  // namespace muster::cli
