// How a round decodes, filters, checks and unmasks what sites send.

#include <muster/text.hpp>

#include "core/tensor/acceptance.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/open_round.hpp"
#include "rounds/running_task.hpp"
#include "secure/unmasker.hpp"

namespace muster {
namespace {

Result failure(const std::string& site, Status status, std::string cause) {
  return {.site = site, .status = status, .cause = std::move(cause)};
}

/// A few bytes can claim to stand for any number of zeros.
void check_expansion(const Payload& result, const PostedTask& task) {
  if (bytes_in(result.tensors) > task.plain_bytes) throw Error("its compressed tensors stand for more than the task's");
}

}  // namespace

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
  const EdgeBatch& shared = *arrival.shared;
  const std::string edge = participant_of(arrival.assignment.site);
  proto::EdgeRecord record;
  if (arrival.assignment.task->message.at_edges() != static_cast<std::uint32_t>(AtEdges::train) ||
      !record.ParseFromString(shared.edge_record) || record.name() != edge)
    throw Error("the record of its edge's rounds is malformed");
  // All of it ends up in the names and the contents of result files.
  for (const proto::RoundRecord& attempt : record.attempts()) {
    for (const auto& group : attempt.metrics()) checked_group(group.name());
    for (const auto& site : attempt.sites()) {
      decode_entries(site.notes());
      for (const auto& group : site.metrics()) checked_group(group.name());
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
    host_.broker.notify(arrival.assignment.agent, describe_failure(result, describe(task.info)));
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

}  // namespace muster
