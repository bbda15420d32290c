#include "sweep/sweep_report.hpp"

#include <cmath>
#include <fstream>
#include <numeric>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>
#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/plugins/catalog.hpp"
#include "sweep/curves.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr double undefined = std::numeric_limits<double>::quiet_NaN();

struct Outcome {
  std::string state = "failed";
  std::string reason;
  std::map<int, double> curve;
  double speed = undefined;

  /// Of the model that stands for the job: the last, or after early stopping the best.
  double value = undefined;
};

Outcome read_run(const fs::path& folder, const SweepPlan& plan) {
  if (fs::exists(folder / error_file)) return {.reason = read_text(folder / error_file)};
  Json summary = Json::parse(read_text(folder / "summary.json", -1));
  Outcome outcome{summary["state"], summary["reason"]};
  std::ifstream lines(folder / "rounds.jsonl");
  std::vector<double> durations;
  for (std::string line; std::getline(lines, line);) {
    Json attempt = Json::parse(line);
    if (attempt["result"] != "ok") continue;
    durations.push_back(attempt["duration_ms"]);
    if (const Json& value = attempt["metrics"][plan.group][plan.metric]; value.is_number())
      outcome.curve[static_cast<int>(durations.size())] = value;
  }
  if (!outcome.curve.empty()) outcome.value = outcome.curve.rbegin()->second;
  if (const std::string split = summary.value("use_best", ""); !split.empty()) {
    Json& best = summary["best"][split];
    const Json& value = (split == plan.group ? best["metrics"] : best["other_splits"][plan.group])[plan.metric];
    if (value.is_number()) outcome.value = value;
  }
  // The first round also reads the data.
  const auto timed = std::span(durations).subspan(durations.size() > 1 ? 1 : 0);
  if (!timed.empty())
    outcome.speed = 1000 * static_cast<double>(timed.size()) / std::accumulate(timed.begin(), timed.end(), 0.0);
  return outcome;
}

/// The mean and the sample deviation of those values that are defined.
struct Spread {
  explicit Spread(std::vector<double> values) {
    std::erase_if(values, [](double value) { return std::isnan(value); });
    const auto count = static_cast<double>(values.size());
    if (count > 0) mean = std::accumulate(values.begin(), values.end(), 0.0) / count;
    double squares = 0;
    for (const double value : values) squares += (value - mean) * (value - mean);
    if (count > 1) deviation = std::sqrt(squares / (count - 1));
  }
  std::string cells() const { return csv_cell(mean) + "," + csv_cell(deviation); }
  std::string shown(int digits) const {
    if (std::isnan(mean)) return "-";
    return fmt::format("{:.{}f}{}", mean, digits,
                       std::isnan(deviation) ? "" : fmt::format(" +- {:.{}f}", deviation, digits));
  }

  double mean = undefined;
  double deviation = undefined;
};

std::string leading_cells(const std::vector<std::string>& texts) {
  std::string line;
  for (const std::string& text : texts) line += csv_cell(text) + ",";
  return line;
}

/// A panel for each combination of the later axes, with a curve for each value of the first.
void add_curve(std::vector<Panel>& panels, const std::vector<std::string>& labels,
               const std::map<int, std::vector<double>>& values) {
  const std::string name = labels.empty() ? "" : labels.front();
  if (panels.empty() || panels.front().curves.front().name == name)
    panels.push_back({fmt::to_string(fmt::join(std::span(labels).subspan(labels.empty() ? 0 : 1), ", "))});
  Curve& curve = panels.back().curves.emplace_back(name);
  for (const auto& [round, runs] : values) curve.points[round] = Spread(runs).mean;
}

}  // namespace

SweepReport report_sweep(const SweepPlan& plan, const std::vector<std::vector<fs::path>>& runs, const fs::path& out) {
  SweepReport report{{plan.axes}};
  report.table.front().insert(report.table.front().end(), {plan.group + " " + plan.metric, "rounds/s", "failed"});
  std::string by_cell = leading_cells(plan.axes) + "runs,failed," +
                        leading_cells({plan.metric + "_mean", plan.metric + "_std"}) +
                        "rounds_per_second_mean,rounds_per_second_std\n";
  std::string by_run =
      leading_cells(plan.axes) + "folder,state," + csv_cell(plan.metric) + ",rounds_per_second,reason\n";
  std::vector<Panel> panels;
  for (std::size_t i = 0; i < runs.size(); ++i) {
    const std::vector<std::string>& labels = plan.cells[i].labels;
    std::vector<double> values;
    std::vector<double> speeds;
    std::map<int, std::vector<double>> by_round;
    std::size_t failed = 0;
    for (const fs::path& folder : runs[i]) {
      const Outcome outcome = read_run(out / folder, plan);
      ++(outcome.state == "completed" ? report.completed : failed);
      values.push_back(outcome.value);
      speeds.push_back(outcome.speed);
      for (const auto& [round, value] : outcome.curve) by_round[round].push_back(value);
      by_run += fmt::format("{}{}{},{},{}\n", leading_cells(labels), leading_cells({folder, outcome.state}),
                            csv_cell(outcome.value), csv_cell(outcome.speed), csv_cell(outcome.reason));
    }
    by_cell += fmt::format("{}{},{},{},{}\n", leading_cells(labels), runs[i].size(), failed, Spread(values).cells(),
                           Spread(speeds).cells());
    Row& row = report.table.emplace_back(labels);
    row.insert(row.end(), {Spread(values).shown(4), Spread(speeds).shown(2),
                           failed == 0 ? "" : fmt::format("{} of {}", failed, runs[i].size())});
    add_curve(panels, labels, by_round);
  }
  write_file(out / "results.csv", by_cell);
  write_file(out / "runs.csv", by_run);
  write_file(out / "curves.svg", draw_curves(panels, plan.group + " " + plan.metric));
  return report;
}

void require_metric(const SweepPlan& plan, const fs::path& run) {
  if (plan.metric_place.empty() || !fs::exists(run / "summary.json")) return;
  const Json summary = Json::parse(read_text(run / "summary.json", -1));
  std::vector<std::string> reported;
  for (const auto& [group, metrics] : summary["metrics"].items())
    for (const auto& [name, value] : metrics.items()) reported.push_back(fmt::format("{}.{}", group, name));
  const std::string wanted = plan.group + "." + plan.metric;
  if (summary["state"] == "completed" && std::ranges::count(reported, wanted) == 0)
    throw InputError(
        fmt::format("{}: the job reports no metric \"{}\"{}", plan.metric_place, wanted, suggest(wanted, reported)));
}

std::string describe_machine() {
  Json json = Json::parse(read_text(shared_folder() / "build.json"));
  std::ifstream processors("/proc/cpuinfo");
  for (std::string line; std::getline(processors, line);)
    if (line.starts_with("model name")) json["processor"] = line.substr(std::min(line.find(':') + 2, line.size()));
  json["cores"] = std::thread::hardware_concurrency();
  if (struct sysinfo memory{}; sysinfo(&memory) == 0) json["memory_bytes"] = memory.totalram * memory.mem_unit;
  if (utsname system{}; uname(&system) == 0)
    json["system"] = fmt::format("{} {} {}", system.sysname, system.release, system.machine);
  return json.dump(2) + "\n";
}

}  // namespace muster::cli
