#include "server/open_round.hpp"

#include <muster/text.hpp>

#include "core/acceptance.hpp"
#include "core/file.hpp"
#include "core/option_value.hpp"
#include "core/payload_codec.hpp"
#include "secure/unmasker.hpp"
#include "server/running_task.hpp"

namespace muster {
namespace {

/// Nothing announces that a site is lost, so waiting tasks look this often.
constexpr Duration look_again(250);

Result failure(const std::string& site, Status status, std::string cause) {
  return {.site = site, .status = status, .cause = std::move(cause)};
}

/// A group's name becomes a file's.
std::string checked(const std::string& group) {
  if (!valid_name(group))
    throw Error(fmt::format("a group of metrics cannot be named \"{}\": use letters, digits and - _ . @", group));
  return group;
}

/// Sites name metrics, and must not be able to swell every record.
Metrics bounded(Metrics metrics) {
  std::size_t own = 0;
  std::erase_if(metrics, [&](const auto& entry) {
    return !known_metrics().contains(entry.first) && (entry.first.size() > 200 || ++own > 200);
  });
  return metrics;
}

/// A few bytes can claim to stand for any number of zeros.
void check_expansion(const Payload& result, const PostedTask& task) {
  if (bytes_in(result.tensors) > task.plain_bytes) throw Error("its compressed tensors stand for more than the task's");
}

}  // namespace

OpenRound::OpenRound(RoundHost host, const TaskInfo& round, std::map<std::string, std::string> members)
    : host_(std::move(host)),
      state_(host_.committed),
      context_(host_.run, {.task = round, .state = &state_.components, .notes = &notes_}) {
  state_.members = std::move(members);
  for (const auto& [site, version] : state_.members) sites_.push_back(site);
}

OpenRound::~OpenRound() {
  for (const auto& [id, task] : owners_) host_.exchange.withdraw(id);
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
  while (const auto arrival = host_.exchange.take(std::exchange(deadline, {}), host_.stop)) {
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

Payload OpenRound::decode(const Arrival& arrival) {
  const std::shared_ptr<const PostedTask>& task = arrival.assignment.task;
  proto::PayloadHead head = arrival.message.head();
  if (task->masked)
    held_[arrival.assignment.site] = {task, std::exchange(*head.mutable_packed(), {}), arrival.assignment.state};
  if (arrival.shared && arrival.shared == passed_.first) {
    Payload payload = decode_head(head);
    payload.tensors = passed_.second;
    return payload;
  }
  Payload payload = decode_payload(head, arrival.tensors);
  if (head.packed().empty()) return payload;
  check_expansion(payload, *task);
  saved_up_ += static_cast<std::int64_t>(encode_tensors(payload.tensors).size() - arrival.tensors.size());
  return payload;
}

void OpenRound::note_edge(const Arrival& arrival) {
  const Shared& shared = *arrival.shared;
  const std::string edge = participant_of(arrival.assignment.site);
  proto::EdgeRecord record;
  if (arrival.assignment.task->message.at_edges() != static_cast<std::uint32_t>(AtEdges::train) ||
      !record.ParseFromString(shared.edge_record) || record.name() != edge)
    throw Error("the record of its edge's rounds is malformed");
  // All of it ends up in the names and the contents of result files.
  for (const proto::RoundRecord& attempt : record.attempts()) {
    for (const auto& group : attempt.metrics()) checked(group.name());
    for (const auto& site : attempt.sites()) {
      decode_entries(site.notes());
      for (const auto& group : site.metrics()) checked(group.name());
    }
  }
  for (std::size_t offset = 0; const proto::FileEntry& file : shared.files.files()) {
    if (!matches_any({"best/train.*", "best/val.*", "best/test.*"}, file.path()) || !valid_name(file.path().substr(5)))
      throw Error("its edge has sent a file that is no best model");
    state_.new_files.insert_or_assign(fmt::format("edges/{}/{}", edge, file.path()),
                                      shared.contents.slice(std::exchange(offset, offset + file.size()), file.size()));
  }
  *(*state_.stored.mutable_edges())[edge].mutable_best() = record.best();
  record.clear_best();
  edges_[edge] = std::move(record);
}

void OpenRound::unmask(Outcome& outcome, std::size_t least, std::optional<Duration> step_timeout) {
  const auto terms = host_.spec.terms.secure_for(context_.task().controller);
  const auto is_held = [this](const Result& result) { return held_.contains(result.site); };
  if (!terms || outcome.results.empty() || !std::ranges::all_of(outcome.results, is_held))
    throw Error("only the results of a masked task can be unmasked, by a controller with secure_aggregation");
  const secure::Sum sum =
      secure::unmask(outcome.results, *terms, [&](Task task, const std::vector<std::string>& sites) {
        // The masks are no reason to go on without a site, so each is waited for until it is lost.
        return broadcast(std::move(task), {.sites = sites,
                                           .min_responses = std::max(least, terms->threshold),
                                           .grace = std::chrono::days(365),
                                           .timeout = step_timeout});
      });
  std::erase_if(outcome.results, [&](const Result& result) {
    if (std::ranges::binary_search(sum.survivors, result.site)) return false;
    state_.members.at(result.site) = held_.at(result.site).state;
    if (seen_[result.site].status() == to_string(Status::ok)) seen_[result.site].clear_status();
    return true;
  });
  Payload& first = outcome.results.front().payload;
  try {
    const Held& held = held_.at(sum.survivors.front());
    first.tensors = expand(sum.tensors, held.packed);
    if (!held.packed.empty()) check_expansion(first, *held.task);
    check_contents(first, held.task->data, held.task->accept);
  } catch (const Error& error) {
    throw RoundFailed(fmt::format("the sum of the masked results is refused: {}", error.what()));
  }
  for (Result& other : std::span(outcome.results).subspan(1)) {
    other.payload.kind = first.kind;
    other.payload.tensors = first.kind == PayloadKind::custom ? std::vector<Tensor>() : first.tensors;
  }
  held_.clear();
}

Result OpenRound::examine(const Arrival& arrival, TaskContext& context) {
  const proto::Result& message = arrival.message;
  const PostedTask& task = *arrival.assignment.task;
  const std::string& site = arrival.assignment.site;
  if (message.status() > static_cast<std::uint32_t>(Status::refused))
    return failure(site, Status::refused, "its status is unknown");
  Result result{.site = site, .status = static_cast<Status>(message.status()), .cause = message.cause()};
  Status if_it_fails = Status::refused;
  try {
    result.properties = context.scope.peer = decode_entries(message.peer().properties());
    if (result.ok()) {
      if (message.state().size() > 64) throw Error("its state version is malformed");
      result.payload = decode(arrival);
      if_it_fails = Status::task_result_filter_error;
      constexpr auto point = FilterPoint::result_reaching_server;
      if (!secure::is_step(task.info.name))
        host_.run.filter(point, host_.run.filters(point, task.info.name, site), result.payload, context);
      if_it_fails = Status::refused;
      // Of a masked result, only the head can be checked until the sum is known.
      const Acceptance advert{.kinds = task.accept.kinds,
                              .min_samples = task.accept.min_samples,
                              .check = secure::unwrap<proto::SignedAdvert>};
      Acceptance accept = task.masked ? advert : task.accept;
      const bool seen = arrival.shared && arrival.shared == passed_.first;
      accept.finite = accept.finite && !seen;
      check_contents(result.payload, task.data, accept);
      if (arrival.shared && !seen && !arrival.shared->edge_record.empty()) note_edge(arrival);
      if (arrival.shared && arrival.shared->parts > 1) passed_ = {arrival.shared, result.payload.tensors};
    }
  } catch (const FatalError&) {
    throw;
  } catch (const std::exception& error) {
    result = failure(site, if_it_fails,
                     (if_it_fails == Status::refused ? "" : "at the server, ") + std::string(error.what()));
    ++refused_;
    host_.refused.insert(site);
    host_.exchange.notify(arrival.assignment.speaker, describe_failure(result, describe(task.info)));
  }
  result.payload.cookies = task.data.cookies;
  return result;
}

void OpenRound::deliver(const Arrival& arrival) {
  const PostedTask& task = *arrival.assignment.task;
  const auto owner = owners_.extract(arrival.assignment.id);
  if (!owner && (!task.collect_late || task.info.controller != context_.task().controller)) return;
  TaskContext context(
      context_,
      {.task = task.info, .site = arrival.assignment.site, .task_data = &task.data, .state = &state_.components});
  Result result = examine(arrival, context);
  if (!result.ok()) host_.run.log().warning("{}", describe_failure(result, describe(task.info)));
  if (!owner) return host_.controller.on_late_result(result, context);

  note(result, arrival.message);
  // Of two tasks open at a site at once, one that saved nothing must not undo what the other saved.
  if (result.ok() && arrival.message.state() != arrival.assignment.state)
    state_.members.at(result.site) = arrival.message.state();
  owner.mapped()->take(std::move(result));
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
  Traffic traffic = host_.exchange.take_traffic();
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
  state_.metrics[checked(group)] = metrics_[group] = bounded(metrics);
  state_.averaged.erase(group);
}

void OpenRound::mark_averaged(const std::string& group) { state_.averaged.insert(group); }

void OpenRound::record_sites(const std::string& group, const std::vector<Result>& results) {
  for (const Result& result : results) {
    if (result.payload.metrics.empty()) continue;
    auto& groups = *seen_[result.site].mutable_metrics();
    const auto old = std::ranges::find(groups, group, &proto::MetricGroup::name);
    auto& own = old == groups.end() ? *groups.Add() : *old;
    own = encode_groups({{checked(group), bounded(result.payload.metrics)}})[0];
    own.set_samples(result.payload.samples);
  }
}

void OpenRound::keep_best(const std::string& group, const Metrics& metrics) {
  state_.keep_best(checked(group), bounded(metrics));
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
