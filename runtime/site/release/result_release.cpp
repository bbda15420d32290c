#include "site/release/result_release.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/base/secrets.hpp"
#include "core/learning/card.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/sparse_rows.hpp"
#include "site/release/leave_mark.hpp"
#include "site/release/report_release.hpp"
#include "site/release/result_audit.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr const char* no_metrics = "its policy.share_metrics keeps metrics at the site";
constexpr const char* no_bare_metrics = "its privacy budget for each record keeps metrics without noise at the site";

/// A simulation's workspaces are gone when it ends, but it has printed their logs.
const char* log_says(bool simulated) { return simulated ? "the simulation's output says" : "the site's own log says"; }

Answer encode_result(const OutgoingResult& outgoing, const Metadata& properties, const TaskContext& context) {
  const Payload& result = outgoing.payload;
  if (result.kind < PayloadKind::weights || result.kind > PayloadKind::custom)
    throw Error("the result is of an unknown kind");
  if (result.samples < 0) throw Error(fmt::format("the result claims {} samples", result.samples));
  if (result.kind <= PayloadKind::weight_diff && result.tensors.empty() && result.withheld.empty() &&
      outgoing.unchanged.empty() && !context.task_data()->tensors.empty())
    throw Error(fmt::format("the result is of kind {} but has no tensors", to_string(result.kind)));
  Answer answer{.tensors = encode_tensors(result.tensors)};
  *answer.message.mutable_head() = encode_head(result);
  *answer.message.mutable_head()->mutable_packed() = outgoing.packed;
  *answer.message.mutable_head()->mutable_unchanged() = outgoing.unchanged;
  *answer.message.mutable_peer()->mutable_properties() = encode_entries(properties);
  if (const std::size_t size = answer.message.ByteSizeLong(); size > max_metadata_bytes)
    throw Error(fmt::format("the result has {} bytes of metadata, and the limit is {}; put large data into tensors",
                            size, max_metadata_bytes));
  return answer;
}

/// A name or a tensor cannot be changed to hide one, so the task fails.
void require_no_secret(const Payload& result, const Payload& task_data) {
  if (!has_secrets()) return;
  const auto is_in = [&](const Tensor& tensor) {
    return (task_data.find(tensor.name()) == nullptr && holds_secret(tensor.name())) ||
           (size_of(tensor.dtype()) == 1 && holds_secret(tensor.bytes().text()));
  };
  if (std::ranges::any_of(result.tensors, is_in) || std::ranges::any_of(result.withheld, holds_secret) ||
      std::ranges::any_of(std::views::keys(result.metrics), holds_secret))
    throw Error("the result holds one of the secrets that the site's \"components\" gives");
}

void refuse_small_counts(const Payload& result, std::size_t floor) {
  const auto is_small = [floor](std::int64_t count) { return count > 0 && std::cmp_less(count, floor); };
  for (const Tensor& tensor : result.tensors)
    if (tensor.name().starts_with(counts_prefix) && tensor.dtype() == DType::i64 &&
        std::ranges::any_of(tensor.values<std::int64_t>(), is_small))
      throw PolicyRefusal(
          fmt::format("the tensor \"{:.200}\" holds a count below the site's policy.min_count", tensor.name()));
}

}  // namespace

void check_sendable(Payload result, const TaskContext& context) {
  check_rows(*context.task_data(), result);
  check_frozen(*context.task_data(), result, context.job().frozen);
  if (result.kind == PayloadKind::sparse_diff) result.kind = PayloadKind::weight_diff;
  encode_result({.payload = std::move(result)}, context.public_properties(), context);
}

ResultRelease::ResultRelease(ReleaseSetup setup, const ComponentHost& host, const std::string& job,
                             const std::string& site, bool simulated, Channel& channel)
    : setup_(std::move(setup)),
      host_(host),
      job_(job),
      site_(site),
      simulated_(simulated),
      channel_(channel),
      guard_(setup_.policy, *setup_.job, host, site),
      marks_(setup_.policy, *setup_.job, guard_, {job, setup_.overrides, setup_.earlier_jobs}, site),
      floor_(setup_.policy.min_count),
      side_reports_(setup_.policy, guard_, floor_, site, channel),
      ledger_(ledger_folder(setup_.workspace, site), job, setup_.workspace / "jobs" / job / "released" / site,
              *setup_.disk),
      protocols_(site_protocols({.terms = setup_.job->terms,
                                 .job = job,
                                 .site = site,
                                 .folder = setup_.workspace / "jobs" / job,
                                 .kit = setup_.kit,
                                 .shared_certificates = simulated,
                                 .earlier_jobs = setup_.earlier_jobs,
                                 .counts = std::bind_front(&PeerRules::counts, &guard_.peers()),
                                 .least_counted = std::bind_front(&PeerRules::least, &guard_.peers())})) {
  guard_.check_job();
  if (!guard_.demand().budgeted.empty()) check_ledger();
}

void ResultRelease::check_ledger() {
  if (ledger_checked_ || setup_.audit == nullptr) return;
  ledger_.require_at_least(audited_releases(setup_.workspace, site_));
  ledger_checked_ = true;
}

Parcel ResultRelease::without_contents(Status status, std::string cause) {
  Parcel parcel;
  parcel.result_ = {.status = status, .cause = std::move(cause)};
  return parcel;
}

Parcel ResultRelease::sit_out(ReleaseKind kind, std::string cause) const {
  Parcel parcel = without_contents(Status::sat_out, std::move(cause));
  parcel.facts_.set_kind(static_cast<std::uint32_t>(kind));
  if (passage_.rows) parcel.facts_.set_rows(*passage_.rows);
  return parcel;
}

std::optional<Parcel> ResultRelease::begin(const TaskInfo& task, DurableState& state) {
  require_workspace();
  floor_.begin(*host_.executor(task.name));
  passage_ = {.dropped_state = marks_.open(state, guard_.cover(task.name) == ProtectsRecords::Cover::noise)};
  if (guard_.is_barred(task))
    throw PolicyRefusal(
        fmt::format("the site is external in this job, and the task \"{:.200}\" is for sites that train", task.name));
  const auto kind = guard_.expected(task);
  if (kind && guard_.keeps_own_figures(task))
    return sit_out(*kind, fmt::format("its policy keeps its own {} at the site",
                                      kind == ReleaseKind::own_model ? "model" : "estimates"));
  if (kind) guard_.check_release(task.name, *kind);
  if (kind == ReleaseKind::evaluation && !setup_.policy.share_metrics) return sit_out(*kind, no_metrics);
  if (kind == ReleaseKind::evaluation && guard_.keeps_metrics(task.name)) return sit_out(*kind, no_bare_metrics);
  return std::nullopt;
}

std::optional<Parcel> ResultRelease::excuse(const Payload& result, const TaskInfo& task) {
  const ReleaseKind kind = guard_.release_of(result, task);
  passage_.rows = floor_.rows_behind(result);
  // How many there are is itself a small count, so only the audit log has it.
  if (!floor_.suffice(passage_.rows))
    return sit_out(kind, fmt::format("its result would come from fewer than {} rows, the site's policy.min_count",
                                     setup_.policy.min_count));
  if ((kind == ReleaseKind::evaluation || has_dense_card(result)) && !setup_.policy.share_metrics)
    return sit_out(kind, no_metrics);
  if (kind == ReleaseKind::evaluation && guard_.keeps_metrics(task.name)) return sit_out(kind, no_bare_metrics);
  if (guard_.expected(task) == ReleaseKind::update && result.weight_in_mean() == 0)
    return sit_out(kind, "it has no rows, or their weight is 0");
  side_reports_.send_waiting_points();
  return std::nullopt;
}

std::vector<Filter*> ResultRelease::filters(FilterPoint point, const Payload& payload, const TaskContext& context) {
  const TaskInfo& task = context.task();
  std::optional<ReleaseKind> kind = guard_.expected(task);
  if (point == FilterPoint::result_leaving_site) {
    kind = passage_.filtered_as = guard_.release_of(payload, task);
    passage_.tables = tables_in(payload);
  }
  // A first model is no change to any other, so only filters that name its task get it, unless it comes from rows.
  if (task.name == first_model_task && context.task_data()->tensors.empty() && !passage_.rows) kind.reset();
  passage_.chain = guard_.filters(point, task.name, kind);
  std::vector<Filter*> chain;
  for (const ComponentHost::Built& filter : passage_.chain) chain.push_back(static_cast<Filter*>(filter.component));
  return chain;
}

void ResultRelease::screen_figures(Payload& result, ReleaseKind kind, const TaskContext& context, bool covered) const {
  const SitePolicy& policy = guard_.sharing();
  if (!policy.share_metrics) {
    result.metrics.clear();
    std::erase_if(result.tensors, [kind](const Tensor& tensor) {
      return kind == ReleaseKind::evaluation || tensor.name().starts_with(scores_prefix) ||
             tensor.name().starts_with(tally_prefix);
    });
  }
  hold_card_to_floor(result, policy.min_count);
  // Noisy bins show no rows, and do not say how many they have.
  if (!covered) merge_small_bins(result, policy.min_count);
  // A job whose threshold is 1 may run this site alone, and then nothing hides its counts.
  if (kind != ReleaseKind::sum ||
      setup_.job->terms.secure_for(context.task().controller).value_or(SecureAggregation()).threshold < 2)
    refuse_small_counts(result, policy.min_count);
  screen_entries(result.meta, policy, context.task_data()->meta);
}

std::string ResultRelease::way_out(int controller) const {
  std::string way = setup_.job->terms.secure_for(controller) ? "masked" : "plain";
  for (const ComponentHost::Built& filter : passage_.chain) way += filter.entry->digest;
  return sha256(way);
}

std::string ResultRelease::policy_digest() const {
  const SitePolicy& policy = setup_.policy;
  return sha256(fmt::format("{} {} {} {}", policy.demands(guard_.datasets()), policy.min_count, policy.share_metrics,
                            policy.share_points));
}

Parcel ResultRelease::pack(Payload result, const DataNews& news, TaskContext& context) {
  const TaskInfo& task = context.task();
  const ReleaseKind kind = guard_.release_of(result, task);
  if (kind != passage_.filtered_as &&
      guard_.filters(FilterPoint::result_leaving_site, task.name, kind).size() > passage_.chain.size())
    throw PolicyRefusal(fmt::format("a filter has turned the result into {}, after the site's own filters were chosen",
                                    describe(kind)));
  const Payload& model = *context.task_data();
  check_rows(model, result);
  Parcel parcel;
  const bool covered = context.record_charges.by_executor && guard_.cover(task.name) != ProtectsRecords::Cover::none;
  if (is_model(kind)) model_covered_ = covered;
  parcel.record_noises_ = context.record_charges.noises;
  parcel.noise_ = guard_.screen(result, kind, task, passage_.chain, covered);
  screen_figures(result, kind, context, covered);
  require_no_secret(result, model);
  // Which rows have changed tells much, and neither noise nor masks would cover it. Without those, a filter that has
  // needed the dense form is no reason to send its zeros.
  const bool has_fixed_form = parcel.noise_ || covered || setup_.job->terms.secure_for(task.controller);
  if (has_fixed_form)
    result = to_dense(model, std::move(result));
  else if (!passage_.tables.empty())
    result = to_sparse(std::move(result), passage_.tables);

  DurableState& state = *context.scope.state;
  if (kind == ReleaseKind::update) passage_.dropped_state |= marks_.drop_unused_layers(state, result);
  const Spool::Use spooling(setup_.spool);
  OutgoingResult outgoing{.payload = result, .release = kind, .has_fixed_form = has_fixed_form};
  for (const auto& protocol : protocols_) {
    if (!protocol->applies_to(task.controller, kind)) continue;
    if (const std::string key = protocol->state_added_to(outgoing, context); !key.empty())
      passage_.dropped_state |= marks_.drop_if_made_otherwise(state, key, way_out(task.controller));
    protocol->pack(outgoing, context);
  }
  pack_rows(model, outgoing.payload, outgoing.packed);
  if (state.changed) marks_.stamp(state, way_out(task.controller), covered);

  Metadata properties = context.public_properties();
  screen_entries(properties, guard_.sharing());
  parcel.answer_ = encode_result(outgoing, properties, context);
  parcel.answer_.message.mutable_changed_splits()->insert(news.changed_splits.begin(), news.changed_splits.end());
  if (result.kind == PayloadKind::custom) parcel.answer_.message.set_min_count(setup_.policy.min_count);
  parcel.answer_.message.set_number_marks(news.number_marks);
  if (const auto replaced = host_.replaced_options(); !replaced.empty())
    parcel.answer_.message.add_notes("uses its own value, and not the job's, for " +
                                     list_names({replaced.begin(), replaced.end()}));
  for (const std::string& predicate : guard_.sharing().share_points ? context.warnings() : std::vector<std::string>())
    parcel.answer_.message.add_notes(without_secrets(predicate).substr(0, 1000));
  if (!news.trained_split.empty())
    parcel.answer_.message.add_notes(fmt::format(
        "has the same files for \"train\" and \"{}\", so it scores rows that it has trained on", news.trained_split));
  parcel.answer_.message.set_local_layers(
      std::ranges::any_of(state.entries, [](const auto& entry) { return entry.first.starts_with(local_layers_key); }));
  if (passage_.dropped_state)
    parcel.answer_.message.add_notes(
        fmt::format("has dropped state that it had saved under other protection, such as local layers or "
                    "what compression had yet to send, in round {}",
                    task.round));
  parcel.result_ = {.payload = std::move(kind == ReleaseKind::evaluation ? outgoing.payload : result),
                    .properties = std::move(properties)};
  parcel.facts_.set_kind(static_cast<std::uint32_t>(kind));
  if (passage_.rows) parcel.facts_.set_rows(*passage_.rows);
  for (const std::string& dataset : guard_.datasets()) parcel.facts_.add_datasets(dataset);
  return parcel;
}

void ResultRelease::charge(Parcel& parcel, const proto::Task& task, const std::string& state) {
  parcel.answer_.message.set_state(state);
  // A result is kept for sending again, so its state and its charge must have gone into the real workspace.
  require_workspace();
  if (!parcel.noise_ && parcel.record_noises_.empty()) return;
  check_ledger();
  parcel.facts_.set_policy(policy_digest());
  ledger_.charge(task,
                 {parcel.noise_, guard_.datasets(), setup_.policy.privacy_budget, parcel.facts_, parcel.record_noises_,
                  setup_.earlier_jobs, !guard_.demand().by_record && guard_.has_bare_updates(model_covered_)},
                 parcel.answer_);
  require_workspace();
}

void ResultRelease::require_workspace() const {
  if (setup_.audit != nullptr) setup_.audit->workspace().require();
}

std::optional<Parcel> ResultRelease::charged(const proto::Task& task) {
  auto stored = ledger_.find(task);
  if (!stored) return std::nullopt;
  guard_.count_as_read({stored->second.datasets().begin(), stored->second.datasets().end()});
  if (stored->second.policy() != policy_digest()) return std::nullopt;
  Parcel parcel;
  std::tie(parcel.answer_, parcel.facts_) = std::move(*stored);
  parcel.result_.payload = decode_payload(parcel.answer_.message.head(), parcel.answer_.tensors.lazily_joined());
  return parcel;
}

void ResultRelease::seal(Parcel& parcel, const proto::Task& task) {
  if (!parcel.result_.ok()) return;
  const auto kind = static_cast<ReleaseKind>(parcel.facts_.kind());
  // A result that the ledger has kept may be from before a dataset's rules changed.
  guard_.check_release(task.name(), kind);
  guard_.require_masks(kind, task.name(), task.controller());
  bool masked = false;
  for (const auto& protocol : protocols_)
    if (protocol->applies_to(task.controller(), kind))
      masked = protocol->seal(task, parcel.answer_.message.head(), parcel.answer_.tensors) || masked;
  parcel.facts_.set_masked(masked);
}

Parcel ResultRelease::failure(Status status, const TaskInfo& task) const {
  const SitePolicy& policy = setup_.policy;
  const bool in_full = policy.share_errors == ErrorSharing::full;
  try {
    throw;
  } catch (const PolicyRefusal& refusal) {
    return without_contents(status, refusal.what());
  } catch (const TaskDeclined& declined) {
    return sit_out(guard_.expected(task).value_or(ReleaseKind::summary),
                   TaskDeclined::prefix + policy.shared(declined.what()));
  } catch (const ChangedByUpgrade& change) {
    Parcel parcel = without_contents(status, change.what());
    parcel.answer_.message.set_changed_by_upgrade(true);
    return parcel;
  } catch (const DataError& error) {
    Parcel parcel = without_contents(
        status,
        in_full ? error.detail() : policy.shared(fmt::format("{}; {} where", error.what(), log_says(simulated_))));
    // Data that have been read before may be in the middle of being replaced.
    parcel.answer_.message.set_lasting(task.controller == 0 && task.round <= 1);
    return parcel;
  } catch (const LostKeys& error) {
    Parcel parcel = without_contents(status, error.what());
    parcel.answer_.message.set_lost_keys(true);
    return parcel;
  } catch (const LostState& error) {
    Parcel parcel = without_contents(status, error.what());
    parcel.answer_.message.set_lasting(true);
    return parcel;
  } catch (...) {
    return without_contents(status, in_full ? current_error() : policy.shared(cause_without_data()));
  }
}

Parcel ResultRelease::aborted(const std::string& cause) const {
  return without_contents(Status::task_aborted, setup_.policy.shared(cause));
}

void ResultRelease::address(Parcel& parcel, const proto::Task& task, const TaskContext& context, bool ends_run) const {
  // The agent ends the worker too, but only a moment later.
  if (const auto left = simulated_ ? std::nullopt : LeaveMark(setup_.workspace, job_).cause()) {
    parcel = without_contents(Status::execution_exception, *left);
    ends_run = true;
  }
  const auto label = [&] {
    Result& result = parcel.result_;
    proto::Result& message = parcel.answer_.message;
    result.site = site_;
    if (context.task_data() != nullptr) result.payload.cookies = context.task_data()->cookies;
    message.set_assignment(task.assignment());
    message.set_round(task.round());
    message.set_site(site_);
    message.add_contributors(site_);
    message.set_status(static_cast<std::uint32_t>(result.status));
    message.set_cause(without_secrets(result.cause).substr(0, 10'000));
    message.set_ends_run(ends_run);
    message.mutable_peer()->set_job(job_);
    *message.mutable_head()->mutable_cookies() = task.head().cookies();
  };
  if (Result& result = parcel.result_; !result.ok() && result.status != Status::sat_out) {
    screen_entries(result.properties = context.public_properties(), guard_.sharing());
    proto::PeerContext& peer = *parcel.answer_.message.mutable_peer();
    *peer.mutable_properties() = encode_entries(result.properties);
    if (peer.ByteSizeLong() > 2 * max_metadata_bytes) peer.clear_properties();
  }
  label();
  if (setup_.audit == nullptr) return;
  try {
    setup_.audit->record(site_, "result", std::string(to_string(parcel.result_.status)),
                         audit_details(parcel.answer_, parcel.facts_, task));
  } catch (const Error& error) {
    host_.log().error("{}", error.what());
    const std::string trouble = setup_.audit->workspace().trouble();
    parcel = without_contents(Status::task_result_filter_error, std::string("the site cannot write its audit log") +
                                                                    (trouble.empty() ? "" : ": " + trouble));
    label();
  }
}

std::string ResultRelease::key_of(const proto::Task& task, const Bytes& tensors) const {
  for (const auto& protocol : protocols_)
    if (auto key = protocol->key_of(task, tensors)) return std::move(*key);
  return task.key();
}

SiteProtocol* ResultRelease::owner_of(const std::string& step) const {
  const auto owner = std::ranges::find_if(protocols_, [&](const auto& protocol) { return protocol->is_step(step); });
  return owner != protocols_.end() ? owner->get() : nullptr;
}

Parcel ResultRelease::take_step(const proto::Task& task, const Payload& data) {
  const Spool::Use spooling(setup_.spool);
  try {
    const Payload reply = owner_of(task.name())->take_step(task, data);
    Parcel parcel;
    parcel.answer_.tensors = encode_tensors(reply.tensors);
    *parcel.answer_.message.mutable_head() = encode_head(reply);
    parcel.answer_.message.set_state(task.state());
    parcel.facts_.set_step(true);
    return parcel;
  } catch (const Error& error) {
    // These causes are about the protocol, and the server needs them whatever `share_errors` says.
    host_.log().warning("{} refuses {} of round {}: {}", site_, task.name(), task.round(), error.what());
    Parcel parcel = without_contents(Status::execution_exception, error.what());
    parcel.answer_.message.set_lost_keys(dynamic_cast<const LostKeys*>(&error) != nullptr);
    return parcel;
  }
}

}  // namespace muster
