// The rounds are those of a `fedavg` with the options under `edge`. Nothing of them counts until the server commits
// their result, so an edge that restarts runs them again, to the same model.

#include "edge/edge_rounds.hpp"

#include <muster/safetensors.hpp>
#include <muster/update.hpp>

#include "core/tensor/payload_codec.hpp"
#include "rounds/attempt.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

class EdgeRounds {
 public:
  EdgeRounds(const EdgeParts& edge, const std::string& job, const JobSpec& spec, TaskBroker& broker,
             const std::vector<Assignment>& assignments, std::stop_token stop)
      : edge_(edge),
        spec_(spec),
        broker_(broker),
        assignments_(assignments),
        task_(*assignments.front().task),
        stop_(std::move(stop)) {
    Setting& above = *spec.server.actors.at(task_.info.controller).setting;
    OptionSource source;
    count_ = OptionReader(above, "the controller", source)
                 .optional<int>("edge_rounds", "", {.min = 1, .max = 1e6})
                 .value_or(0);
    if (count_ == 0 || task_.info.round < 1 || task_.info.round > task_.info.rounds ||
        task_.info.rounds > std::numeric_limits<int>::max() / count_)
      throw Error("the job gives this edge no rounds to run");
    if (const Setting* own = above.find("edge")) options_ = *own;
    inherit_from(above);
    options_.put("type", Setting::scalar("fedavg"));
    options_.put("rounds", Setting::scalar(std::to_string(task_.info.rounds * count_)));
    run_.emplace(HostSetup{.job = spec.info(job),
                           .seed = spec.seed,
                           .components = {.actors = {ComponentEntry::of(ComponentKind::controller, options_, source)}},
                           .abort = stop_,
                           .log = edge.log},
                 catalog_);
    TaskContext context(*run_);
    for (const auto& [key, value] : decode_entries(task_.message.peer().properties()))
      context.set(key, value, {.is_public = true, .lifetime = Lifetime::run});

    state_.model = task_.data;
    if (const auto earlier = task_.message.edge_bests().find(name());
        earlier != task_.message.edge_bests().end() && record_.ParseFromString(earlier->second))
      *state_.stored.mutable_best() = record_.best();
    for (const Assignment& assigned : assignments) {
      state_.members[assigned.site] = assigned.state;
      (kept_states_[assigned.site] = assigned.kept_states)
          .insert(kept_states_[assigned.site].end(), {assigned.state, assigned.committed_state});
    }
  }

  void run(const fs::path& folder) {
    Controller& controller = *run_->controllers().front();
    const RoundPolicy policy = controller.policy();
    int failures = 0;
    for (int round = ((task_.info.round - 1) * count_) + 1, attempts = 0; round <= task_.info.round * count_;) {
      Attempt attempt = attempt_round(controller, round, ++attempts);
      const proto::RoundRecord& record = *record_.add_attempts() = attempt.record;
      *state_.stored.mutable_privacy() = attempt.next.stored.privacy();
      failures = record.ok() ? 0 : failures + 1;
      if (attempt.fatal || failures >= policy.max_failed_rounds) throw Error(record.reason());
      if (!record.ok()) edge_.log.warning("attempt {} at round {} failed: {}", attempts, round, record.reason());
      if (record.ok()) {
        state_ = std::move(attempt.next);
        for (auto& [site, head] : attempt.contributions) contributions_[site] = std::move(head);
        keep_checkpoint(folder, round, policy);
        if (attempt.finishes_early) break;
      }
      if (!record.ok() && !policy.skip_failed) continue;
      refused_.clear();
      attempts = 0;
      ++round;
    }
    if (contributions_.empty()) throw Error("all of its rounds were skipped: " + record_.attempts().rbegin()->reason());
  }

  std::vector<Arrival> answers() {
    FileSet files;
    for (const auto& [path, tensors] : state_.new_models) files.add(path, encode_tensors(tensors).lazily_joined());
    for (const auto& [path, contents] : state_.new_files) files.add(path, contents);
    record_.set_name(name());
    *record_.mutable_best() = state_.stored.best();
    // A tensor counts with the samples of only those that sent it.
    std::map<std::set<std::string>, std::vector<const Assignment*>> groups;
    for (const Assignment& assigned : assignments_) {
      const auto& withheld = contributions_.try_emplace(assigned.site, Payload{.samples = 0}).first->second.withheld;
      groups[{withheld.begin(), withheld.end()}].push_back(&assigned);
    }
    const Payload update = to_difference(task_.data, state_.model);
    std::vector<Arrival> arrivals;
    for (const auto& [withheld, assignments] : groups) {
      std::vector<Tensor> sent = update.tensors;
      std::erase_if(sent, [&](const Tensor& tensor) { return withheld.contains(tensor.name()); });
      const Bytes tensors = encode_tensors(sent).lazily_joined();
      const auto shared = std::make_shared<const EdgeBatch>(assignments.size(), record_.SerializeAsString(), files.list,
                                                            files.contents.lazily_joined());
      for (const Assignment* assigned : assignments) {
        Payload& head = contributions_[assigned->site];
        head.kind = PayloadKind::weight_diff;
        proto::Result message = with_spending(assigned->site);
        *message.mutable_head() = encode_head(head);
        message.set_state(state_.members.contains(assigned->site) ? state_.members[assigned->site] : assigned->state);
        arrivals.push_back({*assigned, std::move(message), tensors, shared});
      }
    }
    return arrivals;
  }

  proto::Result with_spending(const std::string& site) const {
    proto::Result message;
    if (state_.stored.privacy().contains(site)) *message.mutable_privacy() = state_.stored.privacy().at(site);
    return message;
  }

 private:
  const std::string& name() const { return edge_.setup.kit.identity.name; }

  /// The edge's rounds must not wait for, or need, a site that the job's own rules can do without.
  void inherit_from(const Setting& above) {
    if (const Setting* patience = above.find("wait_for_sites");
        patience != nullptr && options_.find("wait_for_sites") == nullptr)
      options_.put("wait_for_sites", *patience);
    const Setting* quorum = options_.find("quorum");
    if (task_.message.has_linger_ms() && (quorum == nullptr || quorum->text == "all")) {
      options_.put("quorum", Setting::scalar("1"));
      options_.put("grace", Setting::scalar("8760h"));
    } else if (quorum != nullptr && !quorum->text.ends_with('%') &&
               std::strtod(quorum->text.c_str(), nullptr) > static_cast<double>(assignments_.size())) {
      options_.put("quorum", Setting::scalar("all"));
    }
  }

  Attempt attempt_round(Controller& controller, int round, int attempt) {
    Members members = state_.members;
    for (const auto& [site, sentence] : broker_.attendance().left) members.erase(site);
    if (members.empty()) throw Error("all of its sites have left the job");
    state_.stored.set_sequence(round - 1);
    const auto check_in = [this, began = Clock::now(), limit = controller.policy().round_timeout] {
      if (stop_.stop_requested()) throw RoundCancelled();
      if (limit && Clock::now() - began > *limit) throw RoundFailed("the round ran out of its round_timeout");
    };
    return run_attempt(
        {.run = *run_,
         .spec = spec_,
         .controller = controller,
         .broker = broker_,
         .roster = edge_.roster,
         .encoder = encoder_,
         .committed = state_,
         .refused = refused_,
         .server = name(),
         .stop = stop_,
         .check_in = check_in,
         .set_waiting = [](const std::string&) {},
         .retunes = task_.message.retunes(),
         .place = name(),
         .kept_states = &kept_states_},
        {.controller = task_.info.controller, .round = round, .rounds = controller.rounds(), .attempt = attempt},
        std::move(members));
  }

  void keep_checkpoint(const fs::path& folder, int round, const RoundPolicy& policy) const {
    if (round % policy.checkpoint_every != 0) return;
    save_safetensors(folder / fmt::format("{:04}-{:010}.safetensors", task_.info.controller, round),
                     state_.model.tensors);
    std::set<fs::path> files{fs::directory_iterator(folder), fs::directory_iterator()};
    while (std::ssize(files) > policy.checkpoint_keep) fs::remove(files.extract(files.begin()).value());
  }

  const EdgeParts& edge_;
  const JobSpec& spec_;
  TaskBroker& broker_;
  const std::vector<Assignment>& assignments_;
  const PostedTask& task_;
  const std::stop_token stop_;
  int count_ = 0;
  Setting options_;
  Catalog catalog_;
  std::optional<ComponentHost> run_;
  TensorEncoder encoder_;
  JobState state_;
  /// The sites whose results were refused in this round, which must not answer again from memory.
  std::set<std::string> refused_;
  /// The states that the server may go back to.
  std::map<std::string, std::vector<std::string>> kept_states_;
  /// Each site's latest.
  std::map<std::string, Payload> contributions_;
  proto::EdgeRecord record_;
};

}  // namespace

std::vector<Arrival> run_edge_rounds(const EdgeParts& edge, const std::string& job, const JobSpec& spec,
                                     TaskBroker& broker, const std::vector<Assignment>& assignments,
                                     const fs::path& folder, const std::stop_token& stop) {
  std::optional<EdgeRounds> rounds;
  try {
    rounds.emplace(edge, job, spec, broker, assignments, stop).run(folder);
    return rounds->answers();
  } catch (const std::exception& error) {
    std::vector<Arrival> arrivals;
    for (const Assignment& assigned : assignments) {
      proto::Result failure = rounds ? rounds->with_spending(assigned.site) : proto::Result();
      failure.set_status(static_cast<std::uint32_t>(Status::execution_exception));
      failure.set_cause(fmt::format("at {}, {}", edge.setup.kit.identity.name, error.what()));
      arrivals.push_back({assigned, std::move(failure)});
    }
    return arrivals;
  }
}

}  // namespace muster
