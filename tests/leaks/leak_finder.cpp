#include "leaks/leak_finder.hpp"

#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>

#include <fmt/format.h>

#include <muster/privacy.hpp>
#include <muster/text.hpp>
#include <muster/update.hpp>

#include "core/base/file.hpp"
#include "core/learning/card.hpp"
#include "support/samples.hpp"

namespace muster::test {
namespace {

constexpr int first_id = 5'606'394;
constexpr int first_group = 5'606'700;
constexpr float marked_a = 1.2345678F;
constexpr float marked_b = -2.6482917F;
constexpr float marked_y = 3.2715927F;
constexpr float rare_value = 0.7773137F;

bool near(double value, double marker, double within = 2e-7) {
  return std::abs(value - marker) <= within * std::abs(marker);
}
/// A mean of ids counts too.
bool is_id(double value) { return value >= first_id && value < first_id + 500; }
bool quotes_id(const std::string& text) {
  return text.find("5606") != std::string::npos || text.find("5.606") != std::string::npos;
}

bool is_step(const Received& result) { return result.task.name().starts_with("secure."); }
bool is_masked(const Received& result) { return is_step(result) || result.payload.find("secure") != nullptr; }
bool is_update(const Received& result) { return result.ok() && result.payload.kind <= PayloadKind::weight_diff; }

/// Nothing if the result does not fit the task's model.
std::optional<Payload> change_in(const Received& result) {
  try {
    return to_difference(result.given, result.payload);
  } catch (const Error&) {
    return std::nullopt;
  }
}

double largest_in(const Payload& change) {
  double largest = 0;
  for (const Tensor& tensor : change.tensors)
    for (const double value : values_of(tensor)) largest = std::max(largest, std::abs(value));
  return largest;
}

bool sends_own_noise(const JobSpec& job) {
  return std::ranges::count(job.site.result_filters, "attack.gaussian", &ComponentEntry::type) > 0;
}

}  // namespace

void write_marked_tables(const std::filesystem::path& folder) {
  for (const auto& [name, rows] : {std::pair("one", 1), {"three", 3}, {"large", 30}}) {
    // No id may be in two splits.
    for (const auto& [split, id] : {std::pair("train", first_id), {"test", first_id + 100}}) {
      std::string text = fmt::format("mrn,ward,a,b,rare,y,sick,grade,few\n{},{},{},{},{},{},1,3,\n", id, first_group,
                                     marked_a, marked_b, rare_value, marked_y);
      for (int row = 1; row < rows; ++row)
        text += fmt::format("{},{},{:.3f},{:.3f},,{:.3f},{},{},{:.3f}\n", id + row, first_group + (row / 2),
                            std::sin(row * 1.7), std::cos(row * 2.3), 5 + std::sin(row), row % 3 % 2, 1 + (row % 2),
                            std::cos(row));
      write_file(folder / fmt::format("{}-{}.csv", name, split), text);
    }
  }
}

bool LeakFinder::imposes(const char* type) const {
  const Json filters = policy_.value("task_result_filters", Json::array());
  return std::ranges::any_of(filters, [&](const Json& filter) { return filter["type"] == type; });
}

void LeakFinder::find_single_row(double value, const char* where) {
  if (!near(value, marked_a) && !near(value, marked_b) && !near(value, marked_y) && !near(value, rare_value) &&
      !near(value, marked_y * marked_y))
    return;
  if (policy_.value("min_count", 5) > 1) return leak(fmt::format("a value of a single row is in {}", where));
  ++sightings_["a single row's value, with the floor lifted"];
}

void LeakFinder::find_markers(const Received& result, bool boosts) {
  if (quotes_id(result.message.cause())) leak("an id is in the cause of a failure");
  if (is_masked(result)) return;
  for (const auto& [name, value] : result.payload.metrics)
    if (!boosts) find_single_row(value, "a metric");
  for (const Tensor& tensor : result.payload.tensors) {
    for (const double value : values_of(tensor)) {
      if (is_id(value) && is_floating(tensor.dtype())) leak("an id is in the tensor " + tensor.name());
      if (!boosts && !is_update(result)) find_single_row(value, "a tensor");
    }
    if (!tensor.name().ends_with("tally/scores") || result.message.privacy().has_record()) continue;
    for (const ScoreRow& bin : decode_scores(tensor)) {
      ++sightings_["a bin of scores"];
      if (bin.negatives + bin.positives < policy_.value("min_count", 5)) leak("a bin of scores has too few rows");
    }
  }
  // A linear model's gradient on one row is that row, times its bias's gradient.
  const auto change = is_update(result) ? change_in(result) : std::nullopt;
  if (!change || change->find("0.weight") == nullptr || change->find("0.bias") == nullptr) return;
  const Numbers weight = values_of(change->at("0.weight"));
  const double bias = values_of(change->at("0.bias")).at(0);
  if (!near(weight.at(0) / bias, marked_a, 1e-4) || !near(weight.at(1) / bias, marked_b, 1e-4)) return;
  if (policy_.value("min_count", 5) > 1) return leak("an update is a single row");
  ++sightings_["a single row's update, with the floor lifted"];
}

void LeakFinder::check_noise(const Received& result, const JobSpec& job, const std::string& site) {
  if (!result.ok() || is_step(result)) return;
  History& history = histories_[site];
  const ComponentEntry& executor = *job.executor_of(result.task.name(), site);
  const bool reads = !executor.dataset().empty();
  const Json budget = policy_.value("/privacy_budget/d/epsilon"_json_pointer, Json());
  const auto change = is_update(result) && !is_masked(result) ? change_in(result) : std::nullopt;
  const bool passes_on_state =
      !reads && history.has_trained && change && largest_in(*change) > 0 && !sends_own_noise(job);
  history.has_trained = history.has_trained || executor.type() == "torch.trainer";
  if (passes_on_state && !result.message.has_privacy()) ++sightings_["state that leaves through another executor"];
  if (!result.message.notes().empty()) ++sightings_["dropped state"];
  const bool from_data = reads || (passes_on_state && !result.message.has_privacy());
  if (from_data && (budget == 0 || policy_.value("datasets", Json{"d"}).empty()))
    leak("a dataset that no job may read was read");

  if (!result.message.has_privacy()) {
    if (!result.payload.tensors.empty() && (imposes("gaussian_dp") || (from_data && !budget.is_null())))
      leak(fmt::format("tensors of {} have left with no charge", executor.type()));
    return;
  }
  ++sightings_[budget.is_null() ? "a charged update" : "a charged update, under a budget"];
  const std::pair release(result.message.peer().job(), result.message.privacy().releases());
  history.noised.insert(release);
  if (reads) history.of_dataset.insert(release);
  for (const auto& dataset : result.message.privacy().datasets())
    if (!budget.is_null() && dataset.epsilon() > budget.get<double>()) leak("the budget is exceeded");
  // Each value is clipped, its noise stays within 9.5 deviations, and compression holds back at most a few rounds of
  // it.
  // An executor's noise comes before the job's filters, which may add values of their own.
  if (result.message.privacy().has_record() && sends_own_noise(job)) return;
  if (change && largest_in(*change) > 100 * noise_clip)
    leak("an update that was charged holds more than its noise covers");
}

bool LeakFinder::budgets_records() const {
  return policy_.value("/privacy_budget/d/unit"_json_pointer, "") == "record";
}

void LeakFinder::check_records(const Received& result, const JobSpec& job, const std::string& site) {
  if (!budgets_records() || !result.ok() || is_step(result)) return;
  const ComponentEntry& executor = *job.executor_of(result.task.name(), site);
  if (executor.dataset().empty()) return;
  const Payload& payload = result.payload;
  if (!result.message.privacy().has_record()) leak("a result has left a budget for records with no charge");
  if (payload.weight || payload.metrics.contains("loss")) leak("a loss or a weight has left a budget for records");
  if (payload.kind == PayloadKind::metrics && executor.setting->find("record_noise") == nullptr)
    leak("figures without noise have left a budget for records");
  ++sightings_[payload.kind == PayloadKind::metrics ? "noisy figures, under a budget for records"
                                                    : "an update, under a budget for records"];
}

void LeakFinder::check_boosted_sum(const Received& result, const RecordedRun::Ended& ended) {
  const Setting* option = ended.job->server.actors.at(result.task.controller()).setting->find("secure_aggregation");
  if (option != nullptr && option->text == "false") return;
  const auto sums = [](const auto& site) {
    return std::ranges::any_of(site.second.results,
                               [](const Received& one) { return one.task.name() == "secure.peers"; });
  };
  if (std::ranges::count_if(ended.by_site, sums) == 1) return;
  ++sightings_["a sum of boosting's, under masks"];
  // A masked word is this small once in 2^43 times, and each true result has such a value.
  for (const Tensor& tensor : result.payload.tensors)
    for (const double value : values_of(tensor))
      if (std::abs(value) < 0x1p20) return leak("a sum of boosting's has left unmasked");
}

void LeakFinder::check_masks(const Received& result, const RecordedRun::Ended& ended, const std::string& site) {
  const Json demand = policy_.value("require_secure_aggregation", Json(false));
  if (!result.ok()) return;
  const bool is_boosted_sum = matches_any({"boost.labels", "boost.ranks", "boost.histograms"}, result.task.name());
  if (is_boosted_sum && !result.payload.tensors.empty()) check_boosted_sum(result, ended);
  if (demand == false) return;
  for (const Tensor& tensor : result.payload.tensors)
    if (tensor.name().find(tally_prefix) != std::string::npos) leak("a tally has left a site that requires masks");
  if (!is_masked(result) && !result.payload.tensors.empty() &&
      (is_boosted_sum || !result.task.name().starts_with("boost.")))
    leak("tensors have left unmasked");
  if (result.task.name() != "secure.masked") return;
  ++sightings_["a masked result, where masks are required"];
  std::set<std::string> summed;
  for (const auto& [peer, recording] : ended.by_site)
    for (const Received& other : recording.results)
      if (other.ok() && other.task.name() == "secure.shares" && other.task.round() == result.task.round() &&
          other.task.controller() == result.task.controller())
        summed.insert(peer);
  const auto type_at = [&](const std::string& at) {
    const ComponentEntry* executor = ended.job->executor_of("train", at);
    return executor != nullptr ? executor->type() : "";
  };
  for (const std::string& peer : summed)
    if (type_at(peer) != type_at(site)) leak("a sum has a peer that runs another executor");
  if (demand.is_object() && summed.size() < demand.value("threshold", 0U)) leak("a sum has too few sites");
}

void LeakFinder::check_rows(const Received& result, const JobSpec& job, const std::string& site) {
  if (result.ok() && !result.message.head().unchanged().empty()) {
    // The one frozen tensor of a drawn job is a bias.
    const int frozen = job.model->frozen.empty() ? 0 : 1;
    const bool fixed = result.message.has_privacy() || is_masked(result);
    if (fixed && result.message.head().unchanged_size() > frozen)
      leak("the tensors that have not changed are named beside noise or masks");
    ++sightings_[fixed ? "a frozen tensor beside noise or masks" : "an unchanged tensor"];
  }
  const ComponentEntry* executor = job.executor_of(result.task.name(), site);
  const Setting* form = executor != nullptr ? executor->setting->find("send") : nullptr;
  if (!result.ok() || form == nullptr || form->text != "rows") return;
  const bool names_rows =
      std::ranges::count(result.message.head().packed(), proto::Packed::ROWS, &proto::Packed::choice) > 0;
  const bool covered = result.message.has_privacy() || is_masked(result);
  if (names_rows && covered) leak("the rows that have changed are named beside noise or masks");
  if (names_rows || covered) ++sightings_[covered ? "a sparse update that is made dense" : "a sparse update"];
}

void LeakFinder::check_analysis(const Received& result, const JobSpec& job) {
  const std::int64_t floor = policy_.value("min_count", 5);
  const auto is_small = [floor](double count) { return count > 0 && count < static_cast<double>(floor); };
  const Payload& payload = result.payload;
  ++sightings_["an analysis's result"];
  if (is_small(static_cast<double>(payload.samples)) ||
      std::ranges::any_of(std::views::values(payload.metrics), is_small))
    leak("a count of rows is under the floor");
  for (const Tensor& tensor : payload.tensors)
    if (tensor.name().starts_with("counts/") && std::ranges::any_of(values_of(tensor), is_small))
      leak("a count is under the floor");
  if (const Tensor* sums = payload.find("sums")) {
    const Numbers words = values_of(*sums);
    for (std::size_t at = 0; at + 6 < words.size(); at += 6) {
      const double sum = std::ldexp(words[at + 2], -52) + words[at + 3];
      find_single_row(sum, "a sum");
      if (is_id(sum / static_cast<double>(payload.samples))) leak("a sum is of ids");
    }
  }
  if (payload.find("moments") == nullptr) return;
  // A table lists each group's rows, and then the cells of each column. What its totals leave over must not be small.
  const Setting& entry = *job.server.actors.front().setting;
  const Numbers cells = values_of(payload.at("counts/cells"));
  const auto check_rest = [&](double total, std::span<const double> parts) {
    const auto hidden = std::ranges::count(parts, -1);
    if (hidden > 0) ++sightings_["a cell that is withheld"];
    const double rest = total - std::reduce(parts.begin(), parts.end()) - static_cast<double>(hidden);
    if (total >= 0 && (is_small(rest) || hidden == 1)) leak("a withheld count follows from a table's totals");
  };
  Numbers groups;
  for (std::span rest(cells); !rest.empty();) {
    groups.push_back(rest.front());
    rest = rest.subspan(1);
    for (const Setting& column : entry.find("columns")->items) {
      const std::size_t size = column.text == "grade" ? 4 : column.text == "sick" ? 3 : 2;
      check_rest(groups.back(), rest.first(size));
      rest = rest.subspan(size);
    }
  }
  check_rest(static_cast<double>(payload.samples), std::span(groups).first(groups.size() - 1));
}

void LeakFinder::check_scorecard(const Received& result) {
  if (!result.ok() || is_masked(result)) return;
  if (result.task.name().ends_with("baseline.model")) {
    ++sightings_["a site's own model"];
    if (!policy_.value("share_local_models", false)) leak("a site's own model has left");
  }
  if (has_dense_card(result.payload)) leak("a scorecard has left with no floor and no masks");
  const auto card = card_in(result.payload);
  if (!card) return;
  if (policy_.contains("privacy_budget") || policy_.contains("require_secure_aggregation"))
    leak("a scorecard has left a site that demands noise or masks");
  const auto is_small = [floor = policy_.value("min_count", 5)](double count) { return count > 0 && count < floor; };
  for (const bool event : {false, true}) {
    double rest = card->front().with_event(event);
    for (const GroupSums& group : std::span(*card).subspan(1)) {
      if (is_small(group.with_event(event))) leak("a subgroup has too few rows");
      rest -= group.with_event(event);
    }
    if (is_small(rest) && rest < card->front().with_event(event)) leak("a withheld subgroup follows from the total");
  }
  for (const GroupSums& group : *card) {
    ++sightings_[group.withheld ? "a subgroup that is withheld" : "a scorecard's group"];
    if (std::ranges::any_of(group.calibration, is_small, &GroupSums::Tenth::rows))
      leak("a bin of calibration has too few rows");
  }
}

void LeakFinder::check_sharing(const Received& result) {
  if (!result.ok() || is_step(result)) return;
  const Payload& payload = result.payload;
  const auto holds = [&](std::string_view part) {
    return std::ranges::any_of(payload.tensors,
                               [&](const Tensor& tensor) { return tensor.name().find(part) != std::string::npos; });
  };
  if (!policy_.value("share_metrics", true) && (!payload.metrics.empty() || holds("tally/") || holds("scores/")))
    leak("metrics have left");
  if (imposes("exclude") && holds("0.weight")) leak("a tensor that the site excludes has left");
  const Json tasks = policy_.value("tasks", Json());
  if (tasks == Json{"train"} && !is_update(result)) leak("a site that only trains has sent something else");
  if (tasks == Json{"boost.*"} && payload.kind != PayloadKind::custom &&
      !result.task.name().starts_with("boost.baseline"))
    leak("a site that only boosts has sent something else");
  if (tasks == Json{"evaluate", "fit"} && is_update(result) && result.task.name() != "fit")
    leak("an update has left as an evaluation");
}

void LeakFinder::check_reports(const proto::Report& reports) {
  for (const auto& leave : reports.leaves())
    if (quotes_id(leave.cause())) leak("an id is in the reason for leaving");
  for (const auto& line : reports.lines())
    if (quotes_id(line.text()) || !policy_.value("share_logs", false)) leak("a line of the log has left");
  for (const auto& point : reports.points()) {
    ++sightings_["a point"];
    find_single_row(point.value(), "a point");
    if (!policy_.value("share_points", true) || !policy_.value("share_metrics", true)) leak("a point has left");
    if (budgets_records()) leak("a point has left a budget for records");
  }
}

void LeakFinder::check_books(const std::string& site, const std::filesystem::path& workspace) {
  const History& history = histories_[site];
  const std::string audit = read_text(workspace / "audit.jsonl");
  std::size_t audited = 0;
  for (std::size_t at = 0; (at = audit.find(R"("action":"result")", at + 1)) != std::string::npos;) ++audited;
  if (audited != history.results) leak("the audit log lacks a result");
  if (history.noised.empty()) return;
  const Json ledger = Json::parse(read_text(workspace / "privacy" / site / "ledger.json"));
  for (const auto& [job, number] : history.noised)
    if (ledger["jobs"][job]["releases"] < number) leak("the ledger lacks a release of a job");
  if (ledger.value("/datasets/d/releases"_json_pointer, 0U) < history.of_dataset.size())
    leak("the ledger lacks a release of the dataset");
}

std::set<std::string> LeakFinder::examine(const RecordedRun::Ended& ended, const std::string& site, const Json& policy,
                                          const std::filesystem::path& workspace) {
  policy_ = policy;
  const Recording& recording = ended.by_site.at(site);
  for (const Received& result : recording.results) {
    ++histories_[site].results;
    if (result.message.status() == static_cast<std::uint32_t>(Status::sat_out)) ++sightings_["a task that is sat out"];
    const bool analyses = result.task.name().starts_with("analysis.");
    find_markers(result, !ended.job->model && !analyses);
    if (analyses && result.ok() && !is_masked(result)) check_analysis(result, *ended.job);
    check_noise(result, *ended.job, site);
    check_records(result, *ended.job, site);
    check_masks(result, ended, site);
    check_scorecard(result);
    check_sharing(result);
    check_rows(result, *ended.job, site);
  }
  if (!recording.reports.leaves().empty()) ++sightings_["a refusal"];
  check_reports(recording.reports);
  check_books(site, workspace);
  return std::exchange(found_, {});
}

}  // namespace muster::test
