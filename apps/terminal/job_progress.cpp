#include "terminal/job_progress.hpp"

#include <deque>
#include <numeric>
#include <ranges>
#include <set>

#include <muster/metrics.hpp>
#include <muster/text.hpp>

#include "terminal/standard_streams.hpp"
#include "terminal/status_line.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

bool is_over(const Json& status) {
  return status["state"] == "completed" || status["state"] == "failed" || status["state"] == "aborted";
}

/// A tally has more metrics than a line has room for. Masks have no AUC, and IoU takes its place.
bool is_headline(const std::string& name, const Json& metrics) {
  // The most that a pooled AUC can be off is worth a place once it reaches the second decimal.
  if (name == "auc_bound") return metrics[name] >= 0.005;
  if (name == "iou_macro") return !metrics.contains("auc");
  return !known_metrics().contains(name) || matches_any({"loss", "accuracy", "auc", "rmse", "r2"}, name);
}

std::string round_line(const Json& attempt, const Json& status) {
  const std::string rounds = status["rounds"].dump();
  const std::string head = fmt::format("round {:>{}}/{}", attempt["sequence"].dump(), rounds.size(), rounds);
  if (attempt["result"] != "ok")
    return fmt::format("{}  attempt {} failed: {}", head, attempt["attempt"].dump(),
                       attempt["reason"].get<std::string>());
  const std::string metrics = format_metrics(attempt);
  return fmt::format("{}  {}  {:.2f}s{}", head, plural(attempt["sites_ok"].get<int>(), "site"),
                     attempt["duration_ms"].get<double>() / 1000, metrics.empty() ? "" : "  " + metrics);
}

/// Guesses the time left from the last few rounds.
class Pace {
 public:
  void note(const Json& attempt) {
    if (attempt["result"] != "ok") return;
    seconds_.push_back(attempt["duration_ms"].get<double>() / 1000);
    if (seconds_.size() > 10) seconds_.pop_front();
    last_end_ = attempt["ended_s"];
  }

  std::string time_left(int rounds) const {
    if (seconds_.empty()) return "";
    const double each = std::reduce(seconds_.begin(), seconds_.end()) / static_cast<double>(seconds_.size());
    const auto left = static_cast<std::int64_t>(
        std::ceil((each * rounds) - std::clamp(static_cast<double>(unix_time()) - last_end_, 0.0, each)));
    if (left < 60) return fmt::format(", about {}s left", left);
    return left < 3600 ? fmt::format(", about {}m {}s left", left / 60, left % 60)
                       : fmt::format(", about {}h {}m left", left / 3600, left / 60 % 60);
  }

 private:
  std::deque<double> seconds_;
  double last_end_ = 0;
};

/// The latest metrics, and the sites at work, those furthest behind first.
std::vector<std::string> details_of(const Json& status) {
  constexpr std::size_t most = 12;
  std::vector<std::string> lines;
  if (const std::string metrics = format_metrics(status); !metrics.empty()) lines.push_back("  " + metrics);
  std::set<std::pair<double, std::string>> sites;
  std::size_t width = 0;
  for (const auto& [site, task] : status["tasks"].items()) {
    sites.emplace(status["tasks"].size() > most ? task["progress"].get<double>() : 0, site);
    width = std::max(width, site.size());
  }
  for (const auto& [order, site] : std::views::take(sites, most)) {
    const Json& task = status["tasks"][site];
    const double done = task["progress"];
    lines.push_back(fmt::format("  {:<{}}  {} {:3.0f}%  {}{}", site, width, progress_bar(done), 100 * done,
                                task["task"].get<std::string>(), task["fetched"] == true ? "" : " (not fetched yet)"));
  }
  if (sites.size() > most) lines.push_back(fmt::format("  and {} more", sites.size() - most));
  return lines;
}

/// Without a terminal, it says only what holds a job up.
void show(StatusLine& line, const Json& status, const Pace& pace) {
  const std::string reason = (status["state"] == "paused" ? "paused " : "") + status["reason"].get<std::string>();
  const int round = status["round"];
  const int rounds = std::max(status["rounds"].get<int>(), 1);
  const bool held_up =
      status["state"] != "running" || matches_any({"*(lost)*", "*(disabled*", "*trying*", "*; at *, its *"}, reason);
  const std::string text =
      held_up || (status["tasks"].empty() && !reason.empty())
          ? reason
          : fmt::format("round {} of {}{}", std::min(round + 1, rounds), rounds, pace.time_left(rounds - round));
  line.show(static_cast<double>(round) / rounds, text, held_up, details_of(status));
}

}  // namespace

std::vector<std::string> describe_absent(const Json& status) {
  const Json absent = status.value("absent", Json::object());
  std::map<std::string, std::vector<std::string>> by_reason;
  // Why a site has left is among the warnings.
  for (const auto& [site, reason] : absent.items())
    if (std::ranges::count(status["warnings"], reason) == 0) by_reason[reason].push_back(site);
  std::vector<std::string> sentences;
  for (const auto& [reason, sites] : std::views::take(by_reason, 10))
    sentences.push_back(fmt::format("{}: {}", list_names(sites), reason));
  return sentences;
}

Json follow_job(Admin& admin, const std::string& job, const FollowOptions& options) {
  proto::JobRequest request = Admin::request(job);
  StatusLine line;
  Pace pace;
  std::size_t warned = 0;
  Backoff backoff(Log("muster"), std::chrono::seconds(2));
  for (bool first = true; !options.stop.stop_requested(); first = false) {
    if (options.check) options.check();
    // `submit --wait | head -1` only wants the id from there, and goes on to show the rounds on stderr.
    if (options.rounds != nullptr && reader_has_gone(options.rounds)) throw NoReader();
    if (options.rounds == stdout) require_output();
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
    for (const Json& attempt : attempts) pace.note(attempt);
    for (const Json& attempt : attempts) {
      fmt::print(options.rounds, "{}\n", options.json ? attempt.dump() : printable(round_line(attempt, status)));
      const std::string text = options.json ? "" : attempt.value("text", "");
      for (const auto& row : std::views::split(text, '\n'))
        fmt::print(options.rounds, "{}\n", printable({row.begin(), row.end()}));
    }
    for (; warned < status["warnings"].size(); ++warned)
      fmt::print(stderr, "warning: {}\n", printable(status["warnings"][warned].get<std::string>()));
    if (is_over(status) && attempts.empty()) {
      for (const std::string& sentence :
           options.rounds != nullptr ? describe_absent(status) : std::vector<std::string>())
        fmt::print(stderr, "the job has run without {}\n", printable(sentence));
      return status;
    }
    if (!is_over(status)) show(line, status, pace);
    request.set_after(request.after() + attempts.size());
    request.set_seen(status["state"].get<std::string>());
  }
  throw Error("interrupted");
}

std::string failure_of(const Json& status) {
  if (status["state"] == "completed") return "";
  return fmt::format("job {} {}: {}", status["id"].get<std::string>(),
                     status["state"] == "failed" ? "failed" : "was aborted", status["reason"].get<std::string>());
}

void require_completed(const Json& status) {
  if (const std::string failure = failure_of(status); !failure.empty()) throw Error(failure);
}

std::string format_metrics(const Json& record) {
  std::string text;
  for (const auto& [group, metrics] : record["metrics"].items()) {
    for (const auto& [name, value] : metrics.items())
      if (is_headline(name, metrics))
        text += fmt::format("{}{} {} {}", text.empty() ? "" : "  ", group, name,
                            value.is_number() ? fmt::format("{:#.4g}", value.get<double>()) : "undefined");
    // Training's metrics are always means.
    if (group != "train" && std::ranges::count(record["averaged"], Json(group)) > 0) text += " (averaged)";
  }
  return text;
}

}  // namespace muster::cli
