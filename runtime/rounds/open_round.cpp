#include "rounds/open_round.hpp"

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/job/option_value.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/running_task.hpp"

namespace muster {
namespace {

/// Nothing announces that a site is lost, so waiting tasks look this often.
constexpr Duration look_again(250);

/// Sites name metrics, and must not be able to swell every record.
Metrics bounded(Metrics metrics) {
  std::size_t own = 0;
  std::erase_if(metrics, [&](const auto& entry) {
    return !known_metrics().contains(entry.first) && (entry.first.size() > 200 || ++own > 200);
  });
  return metrics;
}

}  // namespace

std::string OpenRound::checked_group(const std::string& group) {
  if (!valid_name(group))
    throw Error(fmt::format("a group of metrics cannot be named \"{}\": use letters, digits and - _ . @", group));
  return group;
}

OpenRound::OpenRound(RoundHost host, const TaskInfo& round, std::map<std::string, std::string> members)
    : host_(std::move(host)),
      state_(host_.committed),
      context_(host_.run, {.task = round, .state = &state_.components, .notes = &notes_}) {
  state_.members = std::move(members);
  for (const auto& [site, version] : state_.members) sites_.push_back(site);
}

OpenRound::~OpenRound() {
  for (const auto& [id, task] : owners_) host_.broker.withdraw(id);
}

template <class Options>
OpenTask& OpenRound::start(Task task, Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options)) {
  host_.check_in();
  for (const std::string& site : options.sites)
    if (!state_.members.contains(site))
      throw Error(
          fmt::format("the task \"{}\" is for {}, which is not in the job{}", task.name, site, suggest(site, sites_)));
  if (options.sites.empty()) options.sites = sites_;
  TaskInfo info = context_.task();
  info.name = task.name;
  info.step = static_cast<int>(tasks_.size());
  RunningTask& running = *tasks_.emplace_back(std::make_unique<RunningTask>(*this, std::move(task), std::move(info)));
  running.begin(std::move(options), make);
  return running;
}

OpenTask& OpenRound::start_broadcast(Task task, BroadcastOptions options) {
  return start(std::move(task), std::move(options), Dispatch::broadcast);
}
OpenTask& OpenRound::start_send(Task task, SendOptions options) {
  return start(std::move(task), std::move(options), Dispatch::send);
}
OpenTask& OpenRound::start_relay(Task task, RelayOptions options) {
  return start(std::move(task), std::move(options), Dispatch::relay);
}

void OpenRound::pump(bool block) {
  Instant deadline = block ? Clock::now() + look_again : Instant();
  for (const auto& task : tasks_) deadline = std::min(deadline, task->deadline());
  while (const auto arrival = host_.broker.take(std::exchange(deadline, {}), host_.stop)) {
    host_.check_in();
    deliver(*arrival);
  }
  host_.check_in();
  check_patience();
  // A callback may start tasks, which would upset an iterator.
  for (std::size_t i = 0; i < tasks_.size(); ++i) tasks_[i]->advance();  // NOLINT(modernize-loop-convert)
}

void OpenRound::check_patience() {
  const Instant now = Clock::now();
  if (now < next_look_ + look_again) return;
  next_look_ = now;
  std::vector<std::string> lost;
  for (const auto& task : tasks_) std::ranges::move(task->held_up_by(), std::back_inserter(lost));
  if (lost.empty()) return held_up_since_.reset();
  if (!held_up_since_) held_up_since_ = now;
  if (const Duration patience = host_.controller.policy().wait_for_sites; now - *held_up_since_ >= patience)
    throw Error(
        fmt::format("{} did not come back within {} (wait_for_sites)", list_names(lost), format_duration(patience)));
}

void OpenRound::wait(Duration time, const std::string& reason) {
  host_.set_waiting(reason);
  for (const Instant end = Clock::now() + time; Clock::now() < end;) pump(true);
  host_.set_waiting("");
}

void OpenRound::close_span(const std::string& site) {
  constexpr int max_spans = 16;
  const auto offer = offered_.extract(site);
  if (!offer || !seen_.contains(site)) return;
  const auto since_start = [this](Instant time) {
    return std::chrono::duration<float, std::milli>(time - began_).count();
  };
  auto& spans = *seen_[site].mutable_spans();
  if (spans.size() < max_spans) {
    spans.Add()->set_task(offer.mapped().first.substr(0, 100));
    spans.rbegin()->set_begin(since_start(offer.mapped().second));
  }
  spans.rbegin()->set_end(since_start(Clock::now()));
}

void OpenRound::note(const Result& result, const proto::Result& message) {
  if (result.ok()) ++accepted_;
  proto::RoundRecord::Site& site = seen_[result.site];
  close_span(result.site);
  if (message.has_privacy() && message.privacy().ByteSizeLong() < 10'000)
    (*state_.stored.mutable_privacy())[result.site] = *site.mutable_privacy() = message.privacy();
  if (result.ok() && !site.status().empty()) return;
  site.set_status(to_string(result.status));
  site.set_cause(result.cause);
  if (result.ok()) site.set_samples(result.payload.samples);
}

void OpenRound::describe_in(proto::RoundRecord& record) {
  while (!offered_.empty()) close_span(std::string(offered_.begin()->first));
  Traffic traffic = host_.broker.take_traffic();
  record.set_bytes_down(traffic.bytes_down);
  record.set_bytes_up(traffic.bytes_up);
  record.set_saved_down(traffic.saved_down);
  record.set_saved_up(saved_up_);
  record.set_duration_ms(std::chrono::duration<double, std::milli>(Clock::now() - began_).count());
  record.set_ended_at(std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  record.mutable_joins()->set_accepted(traffic.joins);
  record.mutable_joins()->mutable_refused()->insert(traffic.refused_joins.begin(), traffic.refused_joins.end());
  record.mutable_fetches()->set_accepted(traffic.fetches);
  record.mutable_results()->set_accepted(accepted_);
  if (refused_ > 0) traffic.refused_results["contents"] = refused_;
  record.mutable_results()->mutable_refused()->insert(traffic.refused_results.begin(), traffic.refused_results.end());
  for (const auto& [name, seen] : seen_) {
    auto& site = *record.add_sites() = seen;
    site.set_name(name);
    if (notes_.contains(name)) *site.mutable_notes() = encode_entries(notes_[name]);
    if (site.status().empty()) site.set_status("no_result");
  }
  *record.mutable_metrics() = encode_groups(metrics_, state_.averaged);
  for (const auto& [name, rounds] : edges_) *record.add_edges() = rounds;
}

std::map<std::string, Metadata> OpenRound::ask(const std::string& topic, const Metadata& message, Duration timeout) {
  proto::SideMessage question;
  question.set_job(context_.job().id);
  question.set_topic(topic);
  *question.mutable_body() = encode_entries(message);
  std::map<std::string, Metadata> answers;
  for (const auto& [site, answer] : host_.roster.ask(std::move(question), timeout, host_.stop)) {
    try {
      if (!answer.error().empty()) throw Error(answer.error());
      if (state_.members.contains(site)) answers.emplace(site, decode_entries(answer.body()));
    } catch (const Error& error) {
      host_.run.log().warning("{} did not answer the topic \"{}\": {:.2000}", site, topic, error.what());
    }
  }
  host_.check_in();
  return answers;
}

void OpenRound::aggregate(Aggregator& aggregator, const std::vector<Result>& results) {
  if (results.empty()) throw RoundFailed("there is no result to aggregate");
  host_.run.fire(Event::before_aggregation, context_);
  for (const Result& result : results)
    contributions_[result.site] = {
        .samples = result.payload.samples, .metrics = result.payload.metrics, .withheld = result.payload.withheld};
  Metadata meta = state_.model.meta;
  if (std::ranges::is_sorted(results, {}, &Result::site)) {
    state_.model = aggregator.aggregate(state_.model, results, context_);
  } else {
    std::vector<Result> sorted = results;
    std::ranges::stable_sort(sorted, {}, &Result::site);
    state_.model = aggregator.aggregate(state_.model, sorted, context_);
  }
  state_.model.meta.merge(meta);
  context_.fire_with(Event::after_aggregation, state_.model);
}

void OpenRound::record(const std::string& group, const Metrics& metrics) {
  if (metrics.empty()) return;
  state_.metrics[checked_group(group)] = metrics_[group] = bounded(metrics);
  state_.averaged.erase(group);
}

void OpenRound::mark_averaged(const std::string& group) { state_.averaged.insert(group); }

void OpenRound::record_sites(const std::string& group, const std::vector<Result>& results) {
  for (const Result& result : results) {
    if (result.payload.metrics.empty()) continue;
    auto& groups = *seen_[result.site].mutable_metrics();
    const auto old = std::ranges::find(groups, group, &proto::MetricGroup::name);
    auto& own = old == groups.end() ? *groups.Add() : *old;
    own = encode_groups({{checked_group(group), bounded(result.payload.metrics)}})[0];
    own.set_samples(result.payload.samples);
  }
}

void OpenRound::keep_best(const std::string& group, const Metrics& metrics) {
  state_.keep_best(checked_group(group), bounded(metrics));
}

std::optional<Metrics> OpenRound::best(const std::string& group) const {
  for (const auto& best : state_.stored.best())
    if (best.group().name() == group) return decode_group(best.group());
  return std::nullopt;
}

void OpenRound::save_file(const std::string& path, Bytes contents) {
  const std::string normal = path_inside("", path).lexically_normal();
  if (matches_any({".", "*/", "model.safetensors", "rounds.jsonl", "summary.json", "privacy.json", "job.yml", "logs",
                   "logs/*", "history", "history/*", "tensorboard", "tensorboard/*", "edges", "edges/*", "personal",
                   "personal/*", "best", "best/*.safetensors"},
                  normal) ||
      (normal == "inference.json" && host_.spec.model))
    throw Error(fmt::format("a controller cannot save \"{}\": the result folder needs that name", path));
  state_.new_files.insert_or_assign(normal, std::move(contents));
}

}  // namespace muster
