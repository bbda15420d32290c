#include "site/release/state_marks.hpp"

#include <algorithm>
#include <ranges>

namespace muster {
namespace {

/// Among a mark's demands: the task that saved the entry had noise that hides each record.
constexpr const char* record_noise_word = "record noise";

void drop(DurableState& state, const std::string& key) {
  state.entries.erase(key);
  state.marks.erase(key);
  state.changed = true;
}

proto::StateMark mark_of(const SitePolicy& policy, const std::vector<std::string>& datasets,
                         const std::vector<std::string>& demands) {
  proto::StateMark mark;
  mark.mutable_datasets()->Assign(datasets.begin(), datasets.end());
  mark.mutable_demands()->Assign(demands.begin(), demands.end());
  mark.set_min_count(policy.min_count);
  return mark;
}

}  // namespace

void StateMarks::upgrade(DurableState& state, const std::string& job, const std::set<std::string>& named,
                         const SitePolicy& policy) {
  // The job can have named any other dataset with --set, so all budgets are noted.
  const auto budgeted = std::views::keys(policy.privacy_budget);
  proto::StateMark mark =
      mark_of(policy, {named.begin(), named.end()}, policy.demands({budgeted.begin(), budgeted.end()}));
  mark.set_upgraded_job(job);
  for (const auto& [key, payload] : state.entries) state.marks.try_emplace(key, mark);
}

std::set<std::string> StateMarks::datasets_of_upgraded(const proto::StateMark& mark) {
  const std::vector<std::string> read = guard_.datasets();
  std::set<std::string> datasets(read.begin(), read.end());
  if (mark.upgraded_job() == history_.job && history_.earlier_jobs.empty()) return datasets;
  if (!ever_named_) {
    ever_named_.emplace();
    for (auto next = history_.overrides.begin(); next != history_.overrides.end(); ++next) {
      if (!next->starts_with("site")) continue;
      try {
        ever_named_->merge(load_job(job_.folder, {history_.overrides.begin(), next}).datasets_at(site_));
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): with only these assignments, no job ever ran
      }
    }
  }
  datasets.insert(ever_named_->begin(), ever_named_->end());
  datasets.insert(mark.datasets().begin(), mark.datasets().end());
  return datasets;
}

bool StateMarks::open(DurableState& state, bool hides_records) {
  std::vector<std::string> stale;
  for (const auto& [key, payload] : state.entries) {
    if (!state.marks.contains(key)) state.marks[key].set_upgraded_job("unknown");
    const proto::StateMark& mark = state.marks[key];
    const auto datasets = mark.upgraded_job().empty()
                              ? std::set<std::string>(mark.datasets().begin(), mark.datasets().end())
                              : datasets_of_upgraded(mark);
    guard_.count_as_read(datasets);
    const auto was_met = [&](const std::string& demand) { return std::ranges::count(mark.demands(), demand) > 0; };
    if (!std::ranges::all_of(policy_.demands({datasets.begin(), datasets.end()}), was_met) ||
        (!datasets.empty() && (mark.min_count() < policy_.min_count || (hides_records && !was_met(record_noise_word)))))
      stale.push_back(key);
  }
  for (const std::string& key : stale) drop(state, key);
  return !stale.empty();
}

bool StateMarks::drop_if_made_otherwise(DurableState& state, const std::string& key, const std::string& way_out) const {
  const auto found = state.marks.find(key);
  if (found == state.marks.end()) return false;
  // Release 1 did not note the way out. It is the same in the job itself, and a clone with no filter has added none.
  const std::string& upgraded = found->second.upgraded_job();
  if (upgraded.empty() ? found->second.way_out() == way_out
                       : upgraded == history_.job || job_.site.result_filters.empty())
    return false;
  drop(state, key);
  return true;
}

bool StateMarks::drop_unused_layers(DurableState& state, const Payload& update) const {
  if (history_.earlier_jobs.empty()) return false;
  const auto is_withheld = [&](const Tensor& tensor) { return std::ranges::count(update.withheld, tensor.name()) > 0; };
  std::vector<std::string> unused;
  // An entry that this task has saved has no mark yet.
  for (const auto& [key, own] : state.entries)
    if (key.starts_with(local_layers_key) && state.marks.contains(key) &&
        !std::ranges::all_of(own.tensors, is_withheld))
      unused.push_back(key);
  for (const std::string& key : unused) drop(state, key);
  return !unused.empty();
}

void StateMarks::stamp(DurableState& state, const std::string& way_out, bool hides_records) const {
  const std::vector<std::string> datasets = guard_.datasets();
  proto::StateMark mark = mark_of(policy_, datasets, policy_.demands(datasets));
  mark.set_way_out(way_out);
  if (hides_records) mark.add_demands(record_noise_word);
  for (const auto& [key, payload] : state.entries) state.marks.try_emplace(key, mark);
}

}  // namespace muster
