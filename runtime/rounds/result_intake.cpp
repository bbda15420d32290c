#include "rounds/result_intake.hpp"

#include <ranges>

#include <muster/text.hpp>

#include "core/base/machine_fault.hpp"
#include "core/tensor/acceptance.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/dispatch.hpp"

namespace muster {

void ResultIntake::note_spending(const Arrival& arrival) {
  if (!arrival.message.has_privacy() || arrival.message.privacy().ByteSizeLong() >= 10'000) return;
  (*attempt_.state.stored.mutable_privacy())[arrival.assignment.site] = arrival.message.privacy();
  attempt_.journal.spent(arrival.assignment.site, arrival.message.privacy());
}

Result ResultIntake::admit(const Arrival& arrival, TaskContext& context, bool late) {
  const proto::Result& message = arrival.message;
  const Assignment& assignment = arrival.assignment;
  const std::string label = describe(assignment.task->info);
  Result result{.site = assignment.site,
                .status = static_cast<Status>(message.status()),
                .cause = message.cause(),
                .min_count = std::clamp<std::size_t>(message.min_count(), 1, 1'000'000'000)};
  if (message.changed_by_upgrade() && attempt_.host.predates)
    throw SitesDeclined(fmt::format("{} cannot go on: {}", assignment.site, message.cause()));
  attempt_.progress.causes.lasting |= message.lasting() || result.status == Status::task_unknown;
  attempt_.progress.causes.interrupted |= message.lost_keys();
  Status step = Status::refused;
  try {
    if (message.status() > static_cast<std::uint32_t>(Status::sat_out)) throw Error("its status is unknown");
    result.properties = context.scope.peer = decode_entries(message.peer().properties());
    if (result.ok()) result.payload = examine(arrival, context, step);
  } catch (const FatalError&) {
    throw;
  } catch (const MachineFault&) {
    throw;
  } catch (const std::exception& error) {
    result = {assignment.site, step,
              fmt::format("{}{}", step == Status::refused ? "" : "at the server, ", error.what())};
    attempt_.journal.count_refusal();
    attempt_.progress.refused.insert(assignment.site);
    attempt_.host.broker.notify(assignment.agent, describe_failure(result, label));
  }
  result.payload.cookies = assignment.task->data.cookies;
  result.task = assignment.task->info;
  // To keep such a model is what a site does by default, so that is worth no warning.
  const bool is_optional =
      result.status == Status::sat_out && attempt_.host.spec.terms.asks_for_optional_model(assignment.task->info);
  if (result.status == Status::sat_out && !is_optional)
    warn(result.site, fmt::format("sits out the task \"{}\": {}", assignment.task->info.name, result.cause));
  else if (!result.ok() && result.status != Status::sat_out)
    attempt_.host.components.log().warning("{}", describe_failure(result, label));
  for (const std::string& note : std::views::take(message.notes(), 8)) warn(result.site, note);
  attempt_.journal.answered(result, late);
  if (result.ok()) note_data(result.site, message);
  if (result.ok() && saves_state(arrival)) attempt_.state.members.at(assignment.site) = message.state();
  return result;
}

bool ResultIntake::saves_state(const Arrival& arrival) const {
  const Assignment& assignment = arrival.assignment;
  return assignment.task->keeps_state && arrival.message.state() != assignment.state &&
         attempt_.state.members.contains(assignment.site);
}

void ResultIntake::note_data(const std::string& site, const proto::Result& message) {
  constexpr std::size_t most_splits = 16;
  if (message.local_layers()) attempt_.state.stored.set_local_layers(true);
  if (message.number_marks()) attempt_.state.stored.set_number_marks(true);
  // Protobuf's maps have another order in each process, and the warnings should not.
  for (const auto& [split, count] :
       std::map<std::string, std::uint32_t>(message.changed_splits().begin(), message.changed_splits().end())) {
    auto& known = *(*attempt_.state.stored.mutable_changed_splits())[site].mutable_counts();
    if (!valid_name(split) || (!known.contains(split) && known.size() == most_splits)) continue;
    if (std::exchange(known[split], count) != count)
      warn(site, fmt::format("has other rows in its split \"{}\" than in earlier rounds", split));
  }
}

void ResultIntake::warn(const std::string& site, const std::string& predicate) {
  const std::string sentence = fmt::format("{} {:.1000}", site, predicate);
  attempt_.journal.warned(site, sentence);
  attempt_.warn(sentence);
}

IncomingResult ResultIntake::decode(const Arrival& arrival) {
  const PostedTask& task = *arrival.assignment.task;
  IncomingResult incoming{arrival.assignment.site, task.data, task.masked, task.plain_bytes};
  incoming.accept = task.accept;
  proto::PayloadHead head = arrival.message.head();
  if (arrival.batch && arrival.batch == checked_batch_) {
    incoming.payload = decode_head(head);
    incoming.payload.tensors = checked_mean_;
    incoming.accept.finite = false;
    return incoming;
  }
  const bool is_packed = !head.packed().empty() || !head.unchanged().empty();
  incoming.unchanged = head.unchanged();
  incoming.packed = std::exchange(*head.mutable_packed(), {});
  incoming.payload = decode_payload(head, arrival.tensors);
  for (const auto& protocol : attempt_.protocols) protocol->receive(incoming);
  if (is_packed && !incoming.pending)
    attempt_.journal.count_saved_bytes(
        static_cast<std::int64_t>(encode_tensors(incoming.payload.tensors).size() - arrival.tensors.size()));
  return incoming;
}

Payload ResultIntake::examine(const Arrival& arrival, TaskContext& context, Status& step) {
  const PostedTask& task = *arrival.assignment.task;
  if (arrival.message.state().size() > max_state_name) throw Error("its state version is malformed");
  // The broker has a site's tasks follow on from each other. An edge can have got both before the first is answered.
  if (saves_state(arrival))
    if (const std::string& held = attempt_.state.members.at(arrival.assignment.site);
        held != arrival.assignment.state && held != arrival.message.state())
      throw Error(
          "it saved state, and so has another task that was open at the site at the same time. Keeping this one's "
          "would "
          "lose the other's, so the controller must wait for one before it starts the next");
  IncomingResult incoming = decode(arrival);

  step = Status::task_result_filter_error;
  if (!attempt_.is_step(task.info.name)) {
    constexpr auto point = FilterPoint::result_reaching_server;
    const auto chain = attempt_.host.components.filters(point, task.info.name, incoming.site);
    if (incoming.pending && !chain.empty())
      throw Error("no filter can see a masked result; move the filter to site.task_result_filters");
    attempt_.host.components.filter(point, chain, incoming.payload, context);
  }

  step = Status::refused;
  check_contents(incoming.payload, task.data, incoming.accept);
  if (incoming.pending) pending_[incoming.site] = arrival.assignment;
  if (arrival.batch && arrival.batch != checked_batch_) {
    if (!arrival.batch->edge_record.empty()) take_edge_rounds(arrival);
    if (arrival.batch->is_mean())
      std::tie(checked_batch_, checked_mean_) = std::pair(arrival.batch, incoming.payload.tensors);
  }
  return std::move(incoming.payload);
}

void ResultIntake::take_edge_rounds(const Arrival& arrival) {
  const EdgeBatch& batch = *arrival.batch;
  const std::string edge = attempt_.host.roster.participant_of(arrival.assignment.site);
  proto::EdgeRecord record;
  if (arrival.assignment.task->message.at_edges() != static_cast<std::uint32_t>(AtEdges::train) ||
      !record.ParseFromString(batch.edge_record) || record.name() != edge)
    throw Error("the record of its edge's rounds is malformed");
  // All of it ends up in the names and the contents of result files.
  for (const proto::RoundRecord& attempt : record.attempts()) {
    for (const auto& group : attempt.metrics()) checked_group(group.name());
    for (const auto& site : attempt.sites()) {
      decode_entries(site.notes());
      for (const std::string& sentence : site.warnings()) attempt_.warn(sentence);
      for (const auto& group : site.metrics()) checked_group(group.name());
    }
  }
  for (std::size_t offset = 0; const proto::FileEntry& file : batch.files.files()) {
    if (!matches_any({"best/train.*", "best/val.*", "best/test.*"}, file.path()) || !valid_name(file.path().substr(5)))
      throw Error("its edge has sent a file that is no best model");
    attempt_.state.new_files.insert_or_assign(fmt::format("edges/{}/{}", edge, file.path()),
                                              batch.contents.slice(offset, file.size()));
    offset += file.size();
  }
  *(*attempt_.state.stored.mutable_edges())[edge].mutable_best() = record.best();
  record.clear_best();
  attempt_.journal.record_edge(std::move(record));
}

void ResultIntake::complete(std::vector<Result>& results, const AskStep& ask) {
  std::optional<SharedMean> mean;
  for (const auto& protocol : attempt_.protocols)
    if (!mean) mean = protocol->complete(results, ask);
  if (!mean) throw Error("only the results of a masked task can be unmasked, by a controller with secure_aggregation");
  std::erase_if(results, [&](const Result& result) {
    if (std::ranges::binary_search(mean->sites, result.site)) return false;
    attempt_.state.members.at(result.site) = pending_.at(result.site).state;
    attempt_.journal.fell_away(result.site);
    return true;
  });
  share(std::move(*mean), results);
  pending_.clear();
}

void ResultIntake::share(SharedMean mean, std::vector<Result>& results) {
  Result& first = results.front();
  const PostedTask& task = *pending_.at(first.site).task;
  IncomingResult whole{first.site, task.data, false, task.plain_bytes, first.payload, std::move(mean.packed),
                       task.accept};
  whole.payload.tensors = std::move(mean.tensors);
  whole.is_mean = true;
  try {
    for (const auto& protocol : attempt_.protocols) protocol->receive(whole);
    check_contents(whole.payload, task.data, whole.accept);
  } catch (const Error& error) {
    throw RoundFailed(fmt::format("the sum of the masked results is refused: {}", error.what()));
  }
  first.payload = std::move(whole.payload);
  for (Result& other : std::span(results).subspan(1)) {
    other.payload.kind = first.payload.kind;
    // A sum is in the first result alone, so that adding up the results gives it once.
    other.payload.tensors = first.payload.kind == PayloadKind::custom ? std::vector<Tensor>() : first.payload.tensors;
  }
}

}  // namespace muster
