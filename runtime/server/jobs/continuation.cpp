#include "server/jobs/continuation.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "rounds/job_state.hpp"

namespace muster {
namespace {

/// A class can get another name, but each output of the model keeps its meaning. With no names, it has its number.
bool same_classes(const std::vector<std::string>& before, const std::vector<std::string>& now) {
  if (now.empty() || (!before.empty() && before.size() != now.size())) return before.size() == now.size();
  for (std::size_t place = 0; place < now.size(); ++place) {
    const bool was_known = before.empty() ? now[place].find_first_not_of("-0123456789") == std::string::npos
                                          : std::ranges::count(before, now[place]) > 0;
    if (was_known && now[place] != (before.empty() ? std::to_string(place) : before[place])) return false;
  }
  return true;
}

void require_same_reading(const DataSpec& before, const DataSpec& now) {
  const std::array<std::pair<const char*, bool>, 7> keys{{
      {"classes", same_classes(before.classes, now.classes)},
      // A job that lists no columns has found them by name.
      {"columns", before.columns.empty() || before.columns == now.columns},
      {"categorical", before.categorical == now.categorical},
      {"standardize", before.standardize == now.standardize},
      {"normalize", before.mean == now.mean && before.deviation == now.deviation},
      {"channels", before.channels == now.channels || before.channels == 0},
      {"problem", before.regression() == now.regression()},
  }};
  for (const auto& [key, same] : keys)
    if (!same)
      throw InputError(
          fmt::format("the model was trained with another data.{}, and would misread its inputs or its labels; "
                      "keep that as it was, in the same order, or clone without --from-round",
                      key));
}

std::set<std::pair<std::string, std::string>> states_in(const proto::Checkpoint& checkpoint) {
  std::set<std::pair<std::string, std::string>> states;
  const auto add = [&](const StoredMembers& members) {
    for (const auto& member : members)
      if (!member.state().empty()) states.emplace(member.site(), member.state());
  };
  add(checkpoint.members());
  for (const auto& best : checkpoint.best()) add(best.members());
  return states;
}

/// Sites keep the state that the job's last checkpoint names, and no other.
void require_states_kept(const proto::Checkpoint& start, const proto::Checkpoint& last) {
  const auto kept = states_in(last);
  for (const auto& state : states_in(start))
    if (!kept.contains(state))
      throw InputError(
          fmt::format("{} had saved state in round {}, such as local layers, and keeps only that of the last "
                      "round and the best; use --from-round last",
                      state.first, start.sequence()));
}

bool has_rounds_left(const proto::Checkpoint& position, const JobSpec& job) {
  for (int place = position.controller(); place < std::ssize(job.terms.controllers); ++place)
    if (job.terms.controllers[place].built->rounds() > (place == position.controller() ? position.round() : 0))
      return true;
  return false;
}

}  // namespace

Store::Start carry_over(const proto::JobRecord& origin, const JobArchive& from, std::int64_t round,
                        const JobSpec& clone, const JobArchive& to) {
  Store::Start start{from.kept(round), from.attempts(0, std::numeric_limits<int>::max())};
  proto::Checkpoint& checkpoint = start.checkpoint;
  std::erase_if(start.attempts, [&](const proto::RoundRecord& attempt) { return attempt.sequence() > round; });
  if (round > 0) require_same_reading(parse_job(origin.resolved(), from.job_folder(), {}).data, clone.data);
  require_states_kept(checkpoint, from.latest().value_or(checkpoint));
  // If nothing follows a controller that has stopped early, the clone is meant to go on with that one.
  if (!has_rounds_left(checkpoint, clone) && !start.attempts.empty()) {
    checkpoint.set_controller(start.attempts.back().controller());
    checkpoint.set_round(start.attempts.back().round());
  }
  if (!has_rounds_left(checkpoint, clone))
    throw InputError(fmt::format(
        "job {} has no rounds left after round {}; give the clone more, as in --set server.controllers.{}.rounds={}",
        origin.id(), round, checkpoint.controller(), 2 * std::int64_t{checkpoint.round()}));
  const auto copy = [&](proto::BlobRef& blob) {
    blob = to.blobs().put(from.blobs().open_verified(blob), blob.sha256());
  };
  copy(*checkpoint.mutable_model());
  if (checkpoint.has_state()) copy(*checkpoint.mutable_state());
  for (auto& file : *checkpoint.mutable_files()) copy(*file.mutable_blob());
  checkpoint.clear_leaves();
  checkpoint.clear_warnings();
  checkpoint.clear_skipped();
  checkpoint.clear_privacy();
  checkpoint.clear_local_layers();
  checkpoint.clear_preferred_best();
  return start;
}

}  // namespace muster
