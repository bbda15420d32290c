#include "server/jobs/stored_rounds.hpp"

#include <muster/text.hpp>

#include "core/job/task_context.hpp"
#include "server/jobs/checkpoints.hpp"
#include "server/jobs/continuation.hpp"

namespace muster {
namespace {

/// A server optimizer would step a buffer whose name is misspelt, and a frozen tensor would be trained.
void require_named_tensors(const ComponentEntry& entry, const Payload& model) {
  std::vector<std::string> names;
  std::ranges::transform(model.tensors, std::back_inserter(names), &Tensor::name);
  const auto require = [&](const char* key, const std::vector<std::string>& globs) {
    if (std::ranges::none_of(names, [&](const std::string& name) { return matches_any(globs, name); }))
      throw Error(fmt::format("{}: \"{}\" in the model's {} fits no tensor{}", entry.setting->find(key)->where,
                              globs.front(), key, suggest(globs.front(), names)));
  };
  for (const std::string& glob : entry.buffers) require("buffers", {glob});
  // Each that the job gives is followed by the glob for a layer of that name.
  for (std::size_t i = 0; i < entry.frozen.size(); i += 2) require("frozen", {entry.frozen[i], entry.frozen[i + 1]});
}

}  // namespace

void StoredRounds::recall_sites(const JobArchive& archive, TaskBroker& broker, const Roster& roster) {
  const proto::Checkpoint last = archive.latest().value_or(proto::Checkpoint());
  for (const auto& leave : last.leaves()) broker.leave_out(leave.site(), leave.sentence());
  for (const auto& member : last.members()) broker.invite(roster.agent_of(member.site()));
}

bool StoredRounds::run(const RoundHost& host, const std::function<bool()>& go_on) {
  Membership membership(host.components, host.spec.sites,
                        host.is_clone ? Membership::Newcomers::join_a_clone : Membership::Newcomers::join, host.broker,
                        host.roster);
  RoundLoop loop(host, progress_, membership, *this);
  if (!std::exchange(begun_, true)) {
    if (const auto checkpoint = archive_.latest()) {
      restore(*checkpoint);
      // A clone has no first round, and can name other sites than its origin.
      for (const std::string& warning : host.check_names()) progress_.committed.add_warning(warning);
    } else {
      begin(host, loop);
    }
  }
  const std::vector<Controller*> controllers = host.components.controllers();
  proto::Checkpoint& position = progress_.committed.stored;
  while (go_on()) {
    const int place = position.controller();
    if (std::cmp_greater_equal(place, controllers.size())) return true;
    // A retune that has come during the controller's last round may give it more.
    if (!loop.run(*controllers[place], go_on) || !go_on()) break;
    // Moving on is not stored until the next commit, so that a clone can still give the controller more rounds.
    position.set_controller(place + 1);
    position.set_round(0);
  }
  return false;
}

void StoredRounds::restore(const proto::Checkpoint& checkpoint) {
  progress_.committed = restore_state(archive_, checkpoint);
  log_.info("going on after round {}", checkpoint.sequence());
  for (const auto& earlier : archive_.attempts(0, std::numeric_limits<int>::max())) {
    if (earlier.sequence() > checkpoint.sequence()) progress_.counted_failures = ++progress_.failed_attempts;
    add_appended(progress_.appended, earlier);
  }
}

void StoredRounds::begin(const RoundHost& host, RoundLoop& loop) {
  JobState& initial = progress_.committed;
  TaskContext context(host.components, {.state = &initial.components});
  std::string source = host.spec.model ? context.model().from_site() : "";
  if (host.spec.model && source.empty()) {
    const Calling call = host.components.calling(context.model());
    initial.model.tensors = context.model().initial_weights(context);
  }
  if (host.spec.earlier_weights) {
    initial.model =
        first_model_from(parent_, archive_, std::exchange(source, "").empty() ? &initial.model.tensors : nullptr);
    for (const std::string& warning : parent_.warnings()) initial.add_warning(warning);
  }
  initial.members = loop.gather(nullptr);
  for (const std::string& warning : host.check_names()) initial.add_warning(warning);
  if (!source.empty()) initial.model = loop.ask_for_first_model(source);
  if (host.spec.model) require_named_tensors(*host.spec.model, initial.model);
  commit_state(archive_, initial, progress_.encoder, nullptr, {});
}

void StoredRounds::commit(Attempt& attempt, const RoundPolicy& policy) {
  commit_state(archive_, attempt.next, progress_.encoder, &attempt.record, policy, attempt.send_ahead);
  recorded_(attempt.record);
  if (attempt.record.ok()) log_.info("round {} of {} is committed", attempt.round.round, attempt.round.rounds);
}

void StoredRounds::record_failure(const proto::RoundRecord& record) {
  archive_.record_failure(record);
  recorded_(record);
}

}  // namespace muster
