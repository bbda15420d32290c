// An edge runs the same round loop as a server, and commits to memory. Nothing of its rounds counts until the server
// commits their result, so an edge that restarts runs them again, to the same model.

#include "edge/edge_rounds.hpp"

#include <muster/safetensors.hpp>

#include "core/base/machine_fault.hpp"
#include "core/job/task_context.hpp"
#include "core/plugins/catalog.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/sparse_rows.hpp"
#include "core/tensor/unchanged.hpp"
#include "rounds/round_loop.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

class EdgeRounds final : Committer {
 public:
  explicit EdgeRounds(const EdgeRoundsSetup& setup)
      : setup_(setup), assignments_(setup.assignments), task_(*setup.assignments.front().task) {}

  void run() {
    if (task_.info.round < 1 || task_.info.round > task_.info.rounds) throw Error("the task is of no round of the job");
    const JobSpec spec = setup_.load_job();
    Catalog catalog;
    const std::shared_ptr<Controller> controller = make_controller(spec, catalog);
    ComponentHost components(
        {.job = spec.info(setup_.job), .seed = spec.seed, .abort = setup_.stop, .log = setup_.edge.log}, catalog);
    TaskContext context(components);
    for (const auto& [key, value] : decode_entries(task_.message.peer().properties()))
      context.set(key, value, {.is_public = true, .lifetime = Lifetime::run});

    RealTime time(setup_.broker, setup_.stop);
    RoundSignals signals(setup_.broker, setup_.edge.roster);
    const RoundHost host{.components = components,
                         .spec = spec,
                         .broker = setup_.broker,
                         .roster = setup_.edge.roster,
                         .time = time,
                         .signals = signals,
                         .name = name(),
                         .stop = setup_.stop,
                         .retunes = task_.message.retunes(),
                         .place = name(),
                         .kept_states = states_of_server(),
                         .retry_delay = setup_.edge.setup.config.retry_delay()};
    Membership membership(components, {}, Membership::Newcomers::stay_out, setup_.broker, setup_.edge.roster);
    // An edge's rounds are numbered on through the job.
    const int count = controller->rounds() / task_.info.rounds;
    start_after((task_.info.round - 1) * count);
    RoundLoop(host, progress_, membership, *this).run(*controller, [] { return true; }, task_.info.round * count);
    if (contributions_.empty()) throw Error("all of its rounds were skipped: " + record_.attempts().rbegin()->reason());
  }

  std::vector<Arrival> answers() {
    FileSet files;
    for (const auto& [path, tensors] : state().new_models) files.add(path, encode_tensors(tensors).lazily_joined());
    for (const auto& [path, contents] : state().new_files) files.add(path, contents);
    record_.set_name(name());
    *record_.mutable_best() = state().stored.best();
    // A tensor counts with the samples of only those that sent it.
    std::map<std::set<std::string>, std::vector<const Assignment*>> groups;
    for (const Assignment& assigned : assignments_) {
      const auto& withheld = contributions_.try_emplace(assigned.site, Payload{.samples = 0}).first->second.withheld;
      groups[{withheld.begin(), withheld.end()}].push_back(&assigned);
    }
    const Payload update = to_sparse(to_difference(task_.data, state().model));
    std::vector<Arrival> arrivals;
    for (const auto& [withheld, assignments] : groups) {
      Payload sent = update;
      std::erase_if(sent.tensors, [&](const Tensor& tensor) { return withheld.contains(tensor.name()); });
      for (const std::string& name : withheld) sent.rows.erase(name);
      const UnchangedList unchanged = leave_out_unchanged(task_.data, sent, {}, true);
      PackedList packed;
      pack_rows(task_.data, sent, packed);
      const Bytes tensors = encode_tensors(sent.tensors).lazily_joined();
      const auto batch = std::make_shared<const EdgeBatch>(assignments.size(), record_.SerializeAsString(), files.list,
                                                           files.contents.lazily_joined());
      for (const Assignment* assigned : assignments) {
        Payload& head = contributions_[assigned->site];
        head.kind = PayloadKind::weight_diff;
        proto::Result message = with_spending(assigned->site);
        *message.mutable_head() = encode_head(head);
        *message.mutable_head()->mutable_packed() = packed;
        *message.mutable_head()->mutable_unchanged() = unchanged;
        message.set_local_layers(state().stored.local_layers());
        message.set_number_marks(state().stored.number_marks());
        if (const auto& changed = state().stored.changed_splits(); changed.contains(assigned->site))
          *message.mutable_changed_splits() = changed.at(assigned->site).counts();
        message.set_state(state().members.contains(assigned->site) ? state().members.at(assigned->site)
                                                                   : assigned->state);
        arrivals.push_back({*assigned, std::move(message), tensors, batch});
      }
    }
    return arrivals;
  }

  /// Whether each of its sites sat out the last attempt.
  bool all_sat_out() const {
    return !record_.attempts().empty() &&
           std::ranges::all_of(record_.attempts().rbegin()->sites(),
                               [](const auto& site) { return site.status() == to_string(Status::sat_out); });
  }

  proto::Result with_spending(const std::string& site) const {
    proto::Result message;
    if (state().stored.privacy().contains(site)) *message.mutable_privacy() = state().stored.privacy().at(site);
    return message;
  }

 private:
  const std::string& name() const { return setup_.edge.setup.kit.identity.name; }
  const JobState& state() const { return progress_.committed; }

  std::shared_ptr<Controller> make_controller(const JobSpec& spec, Catalog& catalog) const {
    const auto has_rounds = [](const TypeTraits& traits) { return traits.edge_rounds != nullptr; };
    OptionSource source{.catalog = &catalog};
    OptionReader entry(*spec.server.actors.at(task_.info.controller).setting, "the controller", source);
    return catalog.provider(has_rounds, "an edge's rounds")
        .traits.edge_rounds(entry, {assignments_.size(), !task_.message.has_linger_ms(), task_.info.rounds});
  }

  /// By site, the versions of its state that the server may go back to.
  std::map<std::string, std::vector<std::string>> states_of_server() const {
    std::map<std::string, std::vector<std::string>> states;
    for (const Assignment& assigned : assignments_) {
      std::vector<std::string>& own = states[assigned.site] = assigned.kept_states;
      own.insert(own.end(), {assigned.state, assigned.committed_state});
    }
    return states;
  }

  /// Makes the task's model and its sites' states those of a committed round.
  void start_after(int round) {
    JobState& start = progress_.committed;
    start.stored.set_controller(task_.info.controller);
    start.stored.set_round(round);
    start.stored.set_sequence(round);
    start.model = task_.data;
    for (const Assignment& assigned : assignments_) start.members[assigned.site] = assigned.state;
    if (const auto earlier = task_.message.edge_bests().find(name());
        earlier != task_.message.edge_bests().end() && record_.ParseFromString(earlier->second))
      *start.stored.mutable_best() = record_.best();
  }

  void commit(Attempt& attempt, const RoundPolicy& policy) override {
    *record_.add_attempts() = attempt.record;
    for (auto& [site, head] : attempt.contributions) contributions_[site] = std::move(head);
    try {
      if (attempt.record.ok()) keep_checkpoint(attempt.next.model, attempt.round.round, policy);
    } catch (...) {
      // The job does not depend on these files, which are for whoever runs the edge.
      if (!is_machine_fault()) throw;
      setup_.edge.log.warning("cannot keep the model of round {}: {}", attempt.round.round, current_error());
    }
  }

  void record_failure(const proto::RoundRecord& record) override { *record_.add_attempts() = record; }

  void keep_checkpoint(const Payload& model, int round, const RoundPolicy& policy) const {
    if (round % policy.checkpoint_every != 0) return;
    const fs::path& folder = setup_.folder;
    save_safetensors(folder / fmt::format("{:04}-{:010}.safetensors", task_.info.controller, round), model.tensors);
    std::set<fs::path> files{fs::directory_iterator(folder), fs::directory_iterator()};
    while (std::ssize(files) > policy.checkpoint_keep) fs::remove(files.extract(files.begin()).value());
  }

  const EdgeRoundsSetup& setup_;
  const std::vector<Assignment>& assignments_;
  const PostedTask& task_;
  JobProgress progress_;
  /// The head of each site's latest result that was aggregated.
  std::map<std::string, Payload> contributions_;
  proto::EdgeRecord record_;
};

}  // namespace

std::vector<Arrival> run_edge_rounds(const EdgeRoundsSetup& setup) {
  EdgeRounds rounds(setup);
  try {
    rounds.run();
    return rounds.answers();
  } catch (const std::exception& error) {
    const bool sat_out = dynamic_cast<const SitesDeclined*>(&error) != nullptr && rounds.all_sat_out();
    std::vector<Arrival> arrivals;
    arrivals.reserve(setup.assignments.size());
    for (const Assignment& assigned : setup.assignments)
      arrivals.push_back(failure_at_edge(setup.edge, {assigned, rounds.with_spending(assigned.site)}, error.what()));
    for (Arrival& arrival : arrivals)
      if (sat_out) arrival.message.set_status(static_cast<std::uint32_t>(Status::sat_out));
    return arrivals;
  }
}

}  // namespace muster
