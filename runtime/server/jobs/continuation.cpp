#include "server/jobs/continuation.hpp"

#include <ranges>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/tensor/acceptance.hpp"
#include "core/tensor/payload_codec.hpp"
#include "rounds/job_state.hpp"
#include "server/api/reports.hpp"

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

void require_same_reading(const DataSpec& before, const DataSpec& now, const char* afresh) {
  const std::array<std::pair<const char*, bool>, 7> keys{{
      {"classes", same_classes(before.classes, now.classes)},
      // A job that lists no columns has found them by name.
      {"columns", before.columns.empty() || before.columns == now.columns},
      {"categorical", before.categorical == now.categorical},
      {"standardize", before.standardize == now.standardize},
      {"normalize", before.mean == now.mean && before.deviation == now.deviation},
      {"channels", before.channels == now.channels || before.channels == 0},
      {"problem", before.regression() == now.regression() && before.multilabel() == now.multilabel()},
  }};
  for (const auto& [key, same] : keys)
    if (!same)
      throw InputError(
          fmt::format("the model was trained with another data.{}, and would misread its inputs or its labels; "
                      "keep that as it was, in the same order, or {}",
                      key, afresh));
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

JobSpec stored_spec(const proto::JobRecord& record, const JobArchive& archive) {
  return parse_job(record.resolved(), archive.job_folder(), {});
}

std::string rounds_in(const JobSpec& job, int controller) {
  const Setting* rounds =
      controller < std::ssize(job.server.actors) ? job.server.actors[controller].setting->find("rounds") : nullptr;
  return rounds != nullptr ? rounds->text : "";
}

Store::Start carry_over(const proto::JobRecord& origin, const JobArchive& from, std::int64_t round,
                        const JobSpec& clone, const JobArchive& to) {
  Store::Start start{from.kept(round), from.attempts(0, std::numeric_limits<int>::max())};
  proto::Checkpoint& checkpoint = start.checkpoint;
  std::erase_if(start.attempts, [&](const proto::RoundRecord& attempt) { return attempt.sequence() > round; });
  const JobSpec before = stored_spec(origin, from);
  if (round > 0) require_same_reading(before.data, clone.data, "clone without --from-round");
  require_states_kept(checkpoint, from.latest().value_or(checkpoint));
  // The clone is meant to go on with a controller that has stopped early, if it gives that one other rounds, or if
  // nothing follows it.
  if (const int last = start.attempts.empty() ? -1 : start.attempts.back().controller();
      last >= 0 && (!has_rounds_left(checkpoint, clone) || rounds_in(before, last) != rounds_in(clone, last))) {
    checkpoint.set_controller(start.attempts.back().controller());
    checkpoint.set_round(start.attempts.back().round());
  }
  if (!has_rounds_left(checkpoint, clone))
    throw InputError(
        fmt::format("job {} has no rounds left after round {}; give the clone more, as in --more-rounds 5 or --set "
                    "server.controllers.{}.rounds={}",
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
  checkpoint.clear_plugins();
  return start;
}

/// The model that `weights` names, with the round that made it.
std::pair<proto::BlobRef, std::int64_t> model_of(const proto::Checkpoint& last, const EarlierWeights& weights) {
  if (weights.best.empty()) return {last.model(), last.sequence()};
  std::vector<std::string> splits;
  for (const proto::Checkpoint::Best& best : last.best()) {
    const auto file = std::ranges::find(last.files(), best_path(best.group().name()), &proto::Checkpoint::File::path);
    if (file == last.files().end()) continue;
    if (best.group().name() == weights.best) return {file->blob(), best.sequence()};
    splits.push_back(best.group().name());
  }
  throw InputError(fmt::format("job {} has no best model for the split \"{}\"{}", weights.job, weights.best,
                               splits.empty() ? ", since it has scored none" : suggest(weights.best, splits)));
}

proto::Parent take_weights(const JobView& parent, const JobSpec& spec, const JobArchive& to) {
  const EarlierWeights& weights = *spec.earlier_weights;
  const JobSpec before = stored_spec(parent.record, *parent.archive);
  const auto last = parent.archive->latest();
  if (!before.model || !last || last->sequence() == 0)
    throw InputError(fmt::format("job {} has {}", weights.job,
                                 before.model ? "completed no round, so it has no model to start from"
                                              : "no \"model\"; go on from it with `muster job clone --more-rounds N`"));
  require_same_reading(before.data, spec.data, "start without \"weights\"");
  const auto [model, round] = model_of(*last, weights);
  proto::Parent taken;
  taken.set_job(weights.job);
  taken.set_round(round);
  taken.set_best(weights.best);
  *taken.mutable_model() = to.submission().put(parent.archive->blobs().open_verified(model), model.sha256());
  *taken.mutable_head() = last->model_head();
  const auto warn = [&](bool applies, std::string_view clause) {
    if (applies) taken.add_warnings(fmt::format("the model starts from that of job {}, {}", weights.job, clause));
  };
  warn(parent.record.state() != proto::JobRecord::COMPLETED, "which had not completed");
  warn(last->local_layers(), "without the layers that its sites kept to themselves");
  warn(parent.record.api_version() < static_cast<std::uint32_t>(api_version),
       "which an earlier Muster began; a holdout then took other rows, so this job may score rows that it was trained "
       "on");
  return taken;
}

}  // namespace

std::optional<Store::Start> start_from_parent(proto::JobRecord& record, const OpenedBundle& opened, const JobSpec& spec,
                                              const JobArchive& to,
                                              const std::function<JobView(const std::string&)>& find) {
  if (opened.origin.job.empty()) {
    if (!spec.earlier_weights) return std::nullopt;
    const std::string& id = spec.earlier_weights->job;
    const std::string& where = spec.model->setting->find("weights")->where;
    JobView parent;
    try {
      parent = find(id);
    } catch (const Refusal&) {
      throw InputError(fmt::format(
          "{}: this server has no job \"{:.100}\" to take weights from; `muster job list` shows its jobs", where, id));
    }
    if (!may_control(opened.signer, {parent.record.submitter(), parent.record.org()}))
      throw Refusal(HttpStatus::forbidden,
                    fmt::format("{} may not download job {} of {}, and so cannot start from its model",
                                opened.signer.name, id, parent.record.submitter()));
    *record.mutable_parent() = take_weights(parent, spec, to);
    return std::nullopt;
  }
  const JobView origin = find(opened.origin.job);
  if (!is_final(origin.record.state()) && origin.record.state() != proto::JobRecord::PAUSED)
    throw Refusal(HttpStatus::conflict,
                  fmt::format("job {} is {}; only a job that has ended or is paused can be continued",
                              opened.origin.job, state_name(origin.record.state())));
  Store::Start start = carry_over(origin.record, *origin.archive, opened.origin.round, spec, to);
  record.mutable_parent()->set_job(opened.origin.job);
  record.mutable_parent()->set_round(opened.origin.round);
  record.mutable_parent()->mutable_model()->set_sha256(start.checkpoint.model().sha256());
  return start;
}

Payload first_model_from(const proto::Parent& parent, const JobArchive& archive, const std::vector<Tensor>* own) {
  Payload model = decode_payload(parent.head(), archive.submission().open_verified(parent.model()));
  try {
    if (own != nullptr) check_contents(model, {.tensors = *own}, {.same_tensors = true});
  } catch (const Error& error) {
    throw Error(fmt::format("the weights of job {} do not fit this job's model: {}", parent.job(), error.what()));
  }
  return model;
}

proto::RoundRecord last_extendable_round(const JobView& job, std::int64_t limit) {
  const JobSpec spec = stored_spec(job.record, *job.archive);
  const std::int64_t last = std::min(limit, job.archive->latest().value_or(proto::Checkpoint()).sequence());
  const auto attempts = job.archive->attempts(0, std::numeric_limits<int>::max());
  for (const proto::RoundRecord& attempt : std::views::reverse(attempts))
    if (attempt.sequence() <= last && !rounds_in(spec, attempt.controller()).empty()) return attempt;
  throw InputError(
      fmt::format("job {} has completed no round of a controller that has the option \"rounds\", so there is "
                  "nothing to add rounds to",
                  job.record.id()));
}

}  // namespace muster
