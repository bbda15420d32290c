#include "rounds/open_round.hpp"

#include <ranges>

#include <muster/text.hpp>
#include <muster/update.hpp>

#include "core/base/secrets.hpp"
#include "core/job/option_value.hpp"
#include "core/tensor/payload_codec.hpp"

namespace muster {
namespace {

/// Sites name metrics, and must not be able to swell every record.
Metrics bounded(Metrics metrics) {
  if (has_secrets() && std::ranges::any_of(std::views::keys(metrics), holds_secret))
    throw Error("the name of a metric holds one of the server's secrets");
  std::size_t own = 0;
  std::erase_if(metrics, [&](const auto& entry) {
    return !known_metrics().contains(entry.first) && (entry.first.size() > 200 || ++own > 200);
  });
  return metrics;
}

}  // namespace

OpenRound::OpenRound(OpenAttempt& attempt, Controller& controller, std::function<void()> check_in)
    : attempt_(attempt),
      host_(attempt.host),
      state_(attempt.state),
      context_(attempt.context),
      controller_(controller),
      check_in_(std::move(check_in)),
      intake_(attempt),
      last_look_(host_.time.now()) {
  for (const auto& [site, version] : state_.members)
    if (!state_.external.contains(site)) sites_.push_back(site);
  attempt.in_flight.drop_async(context_.task().controller);
}

bool OpenRound::has_executor(const std::string& task) const {
  return std::ranges::any_of(sites_,
                             [&](const std::string& site) { return host_.spec.executor_of(task, site) != nullptr; });
}

TaskInfo OpenRound::place_task(const std::string& name, const std::vector<std::string>& sites) const {
  for (const std::string& site : sites)
    if (!state_.members.contains(site))
      throw Error(
          fmt::format("the task \"{}\" is for {}, which is not in the job{}", name, site, suggest(site, sites_)));
  TaskInfo info = context_.task();
  info.name = name;
  info.step = static_cast<int>(tasks_.size());
  return info;
}

template <class Options>
OpenTask& OpenRound::start(Task task, Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options)) {
  check_in_();
  const TaskInfo info = place_task(task.name, options.sites);
  if (options.sites.empty()) options.sites = sites_;
  if (options.sites.empty())
    throw SitesDeclined(fmt::format(
        "no site can take the task \"{}\": each is under sites.external, or has no train split", task.name));
  if (!task.best.empty()) {
    auto tensors = attempt_.kept_model(best_path(task.best));
    if (!tensors)
      throw Error(fmt::format("the task \"{}\" is for the best model of {}, and there is none", task.name, task.best));
    task.data.tensors = std::move(*tensors);
  }
  bool needs_all = false;
  if constexpr (std::is_same_v<Options, BroadcastOptions>)
    needs_all = !options.first_come && options.min_responses.value_or(options.sites.size()) >= options.sites.size();
  RunningTask& running = *tasks_.emplace_back(std::make_unique<RunningTask>(
      attempt_, [this](Instant until) { pump(until); }, std::move(task), info, needs_all));
  running.begin(std::move(options), make);
  return running;
}

OpenTask& OpenRound::start_broadcast(Task task, BroadcastOptions options) {
  if (task.masked) masks_tolerate_errors_ = options.tolerates_errors;
  return start(std::move(task), std::move(options), Dispatch::broadcast);
}
OpenTask& OpenRound::start_send(Task task, SendOptions options) {
  return start(std::move(task), std::move(options), Dispatch::send);
}
OpenTask& OpenRound::start_relay(Task task, RelayOptions options) {
  return start(std::move(task), std::move(options), Dispatch::relay);
}

void OpenRound::unmask(Outcome& outcome, std::size_t least, std::optional<Duration> step_timeout) {
  const auto terms = host_.spec.terms.secure_for(context_.task().controller);
  if (terms && outcome.results.size() < terms->threshold && !outcome.sat_out.empty()) {
    const std::string reason =
        fmt::format("the threshold of secure aggregation is {}, but {} sits the task out: {}", terms->threshold,
                    outcome.sat_out.front().site, outcome.sat_out.front().cause);
    if (sites_.size() - outcome.sat_out.size() < terms->threshold) throw SitesDeclined(reason);
    throw RoundFailed(reason);
  }
  intake_.complete(outcome.results,
                   [&](Task step, const std::vector<std::string>& sites, std::size_t threshold, bool drops) {
                     // The masks are no reason to go on without a site, so each is waited for until it is lost.
                     return broadcast(std::move(step), {.sites = sites,
                                                        .min_responses = std::max(least, threshold),
                                                        .grace = std::chrono::days(365),
                                                        .timeout = step_timeout,
                                                        .tolerates_errors = masks_tolerate_errors_ || !drops});
                   });
}

std::optional<std::vector<std::string>> OpenRound::agree_on_masks(const std::vector<std::string>& sites) {
  const int controller = context_.task().controller;
  const auto terms = host_.spec.terms.secure_for(controller);
  auto& masked = *state_.stored.mutable_masked_cohorts();
  if (!terms || !terms->pairwise) {
    masked.erase(controller);
    return std::nullopt;
  }
  if (state_.keyed == std::pair(controller, sites)) return sites;
  const auto ask_all = [this](Task step, const std::vector<std::string>& asked, std::size_t, bool) {
    return broadcast(std::move(step), {.sites = asked});
  };
  std::optional<std::vector<std::string>> cohort;
  for (const auto& protocol : attempt_.protocols)
    if (!cohort) cohort = protocol->agree(sites, ask_all);
  state_.keyed = {controller, cohort.value_or(sites)};
  if (const auto size = std::ssize(state_.keyed.second); number() == 1 && size > 1)
    masked[controller] = static_cast<int>(size);
  return state_.keyed.second;
}

void OpenRound::pump(Instant until) {
  if (!deliver_arrivals()) {
    const Instant now = host_.time.now();
    until = std::min(until, now + look_again);
    for (const auto& task : tasks_) until = std::min(until, task->deadline());
    if (until > now) host_.time.wait_until(until);
    deliver_arrivals();
  }
  check_in_();
  check_patience();
  // A callback may start tasks, which would upset an iterator.
  for (std::size_t i = 0; i < tasks_.size(); ++i) tasks_[i]->advance();  // NOLINT(modernize-loop-convert)
}

bool OpenRound::deliver_arrivals() {
  bool any = false;
  for (; const auto arrival = host_.broker.take(); any = true) {
    intake_.note_spending(*arrival);
    if (attempt_.in_flight.hold(*arrival)) continue;
    const auto listener = attempt_.in_flight.take(arrival->assignment.id);
    check_in_();
    if (listener) deliver(*arrival, *listener);
  }
  return any;
}

TaskContext OpenRound::context_of(const Arrival& arrival) {
  const PostedTask& task = *arrival.assignment.task;
  return TaskContext(
      context_,
      {.task = task.info, .site = arrival.assignment.site, .task_data = &task.data, .state = &state_.components});
}

void OpenRound::deliver(const Arrival& arrival, TasksInFlight::Listener* listener) {
  // A controller that has ended can be told nothing.
  if (arrival.assignment.task->info.controller != context_.task().controller) return;
  TaskContext context = context_of(arrival);
  Result result = intake_.admit(arrival, context, listener == nullptr);
  if (listener != nullptr)
    listener->take(std::move(result));
  else
    controller_.on_late_result(result, context);
}

void OpenRound::check_patience() {
  const Instant now = host_.time.now();
  if (now < last_look_ + look_again) return;
  last_look_ = now;
  std::vector<std::string> lost;
  for (const auto& task : tasks_) std::ranges::move(task->held_up_by(), std::back_inserter(lost));
  if (awaits_async_) {
    const std::vector<std::string> awaited = awaits_async_->empty() ? owing() : std::vector{*awaits_async_};
    const auto is_gone = [this](const std::string& site) {
      return is_lost(site) && host_.roster.version_conflict(site).empty();
    };
    if (std::ranges::all_of(awaited, is_gone)) std::ranges::copy(awaited, std::back_inserter(lost));
  }
  if (lost.empty()) return held_up_since_.reset();
  if (!held_up_since_) held_up_since_ = now;
  if (const Duration patience = controller_.policy().wait_for_sites; now - *held_up_since_ >= patience)
    throw Error(
        fmt::format("{} did not come back within {} (wait_for_sites)", list_names(lost), format_duration(patience)));
}

void OpenRound::wait(Duration time, const std::string& reason) {
  host_.signals.set_waiting(reason);
  for (const Instant end = host_.time.now() + time; host_.time.now() < end;) pump(end);
  host_.signals.set_waiting("");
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
      host_.components.log().warning("{} did not answer the topic \"{}\": {:.2000}", site, topic, error.what());
    }
  }
  check_in_();
  return answers;
}

void OpenRound::aggregate(Aggregator& aggregator, const std::vector<Result>& results) {
  if (results.empty()) throw RoundFailed("there is no result to aggregate");
  host_.components.fire(Event::before_aggregation, context_);
  for (const Result& result : results) {
    attempt_.journal.aggregated(result);
    contributions_[result.site] = {.samples = result.payload.samples,
                                   .metrics = result.payload.metrics,
                                   .withheld = result.payload.withheld,
                                   .weight = result.payload.weight};
  }
  Payload before = state_.model;
  std::vector<Result> sorted = results;
  std::ranges::stable_sort(sorted, {}, &Result::site);
  // No result can bring an infinity into a model that has none, so one look is enough.
  state_.is_finite = state_.is_finite || std::ranges::all_of(before.tensors, &Tensor::finite);
  state_.model = aggregate_model(aggregator, before, std::move(sorted), context_, "running values", !state_.is_finite);
  state_.model.meta.merge(before.meta);
  if (const auto& frozen = context_.job().frozen; !frozen.empty()) {
    // A mean of equal values can differ from them in its last bit, and a hostile site must not move them either.
    Payload kept{.tensors = before.tensors};
    std::erase_if(kept.tensors, [&](const Tensor& tensor) { return !matches_any(frozen, tensor.name()); });
    state_.model = apply_update(state_.model, kept);
  }
  if (mend_variances(before, state_.model.tensors))
    warn("some of BatchNorm's variances came out negative, as noise can make them, and have kept their earlier values");
  context_.fire_with(Event::after_aggregation, state_.model);
}

void OpenRound::record(const std::string& group, const Metrics& metrics) {
  if (metrics.empty()) return;
  Metrics& all = state_.metrics[checked_group(group)];
  Metrics joined = metrics;
  if (recorded_groups_.insert(group).second)
    state_.averaged.erase(group);
  else
    joined.insert(all.begin(), all.end());
  attempt_.journal.record(group, all = bounded(joined));
}

void OpenRound::warn(const std::string& sentence) { attempt_.warn(without_secrets(sentence)); }

void OpenRound::show(const std::string& text) { attempt_.journal.show(without_secrets(text)); }

void OpenRound::mark_averaged(const std::string& group) { state_.averaged.insert(group); }

void OpenRound::record_sites(const std::string& group, const std::vector<Result>& results) {
  for (const Result& result : results)
    if (!result.payload.metrics.empty())
      attempt_.journal.record_site(result.site, checked_group(group), bounded(result.payload.metrics),
                                   result.payload.samples);
}

void OpenRound::keep_best(const std::string& group, const Metrics& metrics) {
  state_.keep_best(checked_group(group), bounded(metrics));
}

std::optional<Metrics> OpenRound::best(const std::string& group) const {
  for (const auto& best : state_.stored.best())
    if (best.group().name() == group) return decode_group(best.group());
  return std::nullopt;
}

void OpenRound::record_best(const std::string& group, const std::string& split, const Metrics& metrics) {
  state_.record_best(group, checked_group(split), bounded(metrics));
}

void OpenRound::prefer_best(const std::string& group) {
  state_.stored.set_preferred_best(checked_group(group));
  state_.stored.clear_preferred_over();
}

std::size_t OpenRound::changes_to(const std::string& split, const std::string& site) const {
  const auto& all = state_.stored.changed_splits();
  return all.contains(site) && all.at(site).counts().contains(split) ? all.at(site).counts().at(split) : 0;
}

}  // namespace muster
