#pragma once

#include <muster/safetensors.hpp>

#include "core/job/task_context.hpp"
#include "protocols/server_protocol.hpp"
#include "rounds/attempt_journal.hpp"
#include "rounds/round_host.hpp"
#include "rounds/tasks_in_flight.hpp"

namespace muster {

/// What the parts of one attempt at a round work on. All of them run on the controller's thread.
struct OpenAttempt {
  OpenAttempt(const RoundHost& lent, JobProgress& so_far, TasksInFlight& tasks, const TaskInfo& round, Members members)
      : host(lent),
        progress(so_far),
        in_flight(tasks),
        state(so_far.committed),
        journal(lent.time),
        context(lent.components, {.task = round, .state = &state.components, .notes = &journal.notes()}),
        protocols(lent.protocols(lent.spec.terms, round.controller)) {
    state.members = std::move(members);
    // Only a commit hands the keys on, so after any other end of an attempt the sites agree on fresh ones.
    so_far.committed.keyed = {};
  }

  /// Whether the task is a step of a result protocol, which passes no filter.
  bool is_step(const std::string& task) const {
    return std::ranges::any_of(protocols, [&](const auto& protocol) { return protocol->is_step(task); });
  }

  /// The model at this path of the result folder, if it has been kept and is at hand.
  std::optional<std::vector<Tensor>> kept_model(const std::string& path) const {
    if (state.new_models.contains(path)) return state.new_models.at(path);
    const auto file = std::ranges::find(state.stored.files(), path, &proto::Checkpoint::File::path);
    if (file == state.stored.files().end() || !host.open_blob) return std::nullopt;
    return parse_safetensors(host.open_blob(file->blob()));
  }

  /// See Round::warn.
  void warn(const std::string& sentence) {
    if (state.add_warning(sentence)) host.components.log().warning("{}", sentence);
  }

  const RoundHost& host;
  JobProgress& progress;
  TasksInFlight& in_flight;
  /// A copy of the committed state, which the attempt changes.
  JobState state;
  Appended appended;
  AttemptJournal journal;
  TaskContext context;
  const std::vector<std::unique_ptr<ServerProtocol>> protocols;
};

}  // namespace muster
