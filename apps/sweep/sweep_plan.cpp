#include "sweep/sweep_plan.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/job/option_reader.hpp"

namespace muster::cli {
namespace {

using Form = Setting::Form;
using Cell = SweepPlan::Cell;

constexpr std::size_t max_runs = 100'000;

/// As in "krum f=2".
std::string label_of(const Setting& value) {
  if (value.form == Form::scalar) return value.text;
  std::vector<std::string> parts;
  for (const Setting& item : value.items)
    parts.push_back((value.form == Form::list || item.key == "type" ? "" : item.key + "=") + label_of(item));
  return parts.empty() ? "none" : fmt::to_string(fmt::join(parts, value.form == Form::list ? "," : " "));
}

std::string assignment(const std::string& path, const Setting& value) { return path + "=" + to_yaml(value); }

std::vector<std::string> assignments(const Setting& changes) {
  if (changes.form != Form::map && changes.form != Form::null)
    throw InputError(fmt::format("{}: \"{}\" must be a mapping from paths to values", changes.where, changes.key));
  std::vector<std::string> all;
  for (const Setting& change : changes.items) all.push_back(assignment(change.key, change));
  return all;
}

/// A path with a list of values, or a name with named sets of changes.
std::vector<Cell> read_axis(const Setting& axis) {
  if (axis.items.empty())
    throw InputError(fmt::format("{}: \"{}\" needs a list of values, as in [1, 2]", axis.where, axis.key));
  std::vector<Cell> points;
  for (const Setting& item : axis.items) {
    Cell point = axis.form == Form::map ? Cell{{item.key}, assignments(item)}
                                        : Cell{{label_of(item)}, {assignment(axis.key, item)}};
    if (std::ranges::count(points, point.labels, &Cell::labels) > 0)
      throw InputError(fmt::format("{}: \"{}\" has {} twice", axis.where, axis.key, point.labels.front()));
    points.push_back(std::move(point));
  }
  return points;
}

std::vector<Cell> product(const std::vector<Cell>& cells, const std::vector<Cell>& points) {
  std::vector<Cell> all;
  for (const Cell& point : points) {
    for (Cell cell : cells) {
      cell.labels.push_back(point.labels.front());
      cell.overrides.insert(cell.overrides.end(), point.overrides.begin(), point.overrides.end());
      all.push_back(std::move(cell));
    }
  }
  return all;
}

}  // namespace

SweepPlan SweepPlan::load(const std::filesystem::path& file, const std::vector<std::string>& overrides) {
  Setting root = load_yaml(file);
  for (const std::string& change : overrides) apply_override(root, change);
  OptionSource source{.folder = std::filesystem::absolute(file).parent_path()};
  OptionReader reader(root, "a sweep", source);
  SweepPlan plan{
      .job = reader.required<std::filesystem::path>("job", "the job's folder"),
      .sites = reader.optional<std::string>("sites", "a count, or a folder with NAME/site.yml for each").value_or(""),
      .repetitions =
          reader.get("repetitions", 1, "runs of each cell, with seeds from the job's on", {.min = 1, .max = 1000})};
  if (plan.sites.find_first_not_of("0123456789") != std::string::npos)
    plan.sites = reader.required<std::filesystem::path>("sites", "");
  const auto metric = reader.get<std::string>("metric", "test.accuracy", "what the table and the plot show");
  if (metric.find('.') == std::string::npos)
    reader.reject("metric", "\"metric\" must name a split and a metric, as in test.accuracy");
  if (metric != "test.accuracy") plan.metric_place = root.find("metric")->where;
  plan.group = metric.substr(0, metric.find('.'));
  plan.metric = metric.substr(metric.find('.') + 1);
  const Setting* fixed = reader.take("set");
  plan.cells = {{.overrides = fixed != nullptr ? assignments(*fixed) : std::vector<std::string>()}};
  for (const Setting* axis : reader.take_items("grid", Form::map)) {
    if (plan.cells.size() * axis->items.size() * plan.repetitions > max_runs)
      reader.reject("grid", fmt::format("a sweep can have at most {} runs", max_runs));
    plan.axes.push_back(axis->key);
    plan.cells = product(plan.cells, read_axis(*axis));
  }
  reader.finish();
  return plan;
}

}  // namespace muster::cli
