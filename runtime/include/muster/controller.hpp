#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <muster/context.hpp>
#include <muster/metrics.hpp>

namespace muster {

/// The contents that a controller accepts in a result. Anything else is refused, naming the site and the cause.
struct Acceptance {
  /// Empty for any kind.
  std::vector<PayloadKind> kinds;
  /// The tensors have the names, shapes and dtypes of the task's own, but for those declared withheld.
  bool same_tensors = false;
  /// No tensor holds a NaN or an infinity.
  bool finite = false;
  std::int64_t min_samples = 0;
  /// Runs last, and throws Error to refuse the result.
  std::function<void(const Payload& result)> check;
};

/// What a trained model must satisfy.
inline Acceptance model_update() {
  return {.kinds = {PayloadKind::weights, PayloadKind::weight_diff},
          .same_tensors = true,
          .finite = true,
          .min_samples = 1};
}

enum class Ending {
  /// Every site asked has answered, or has been skipped, and enough answers are good.
  completed,
  /// The minimum was met, and the rest were lost or did not answer within the grace period.
  enough_responses,
  /// Too many sites failed for the task to succeed.
  too_few_responses,
  timed_out,
  cancelled,
};
std::string_view to_string(Ending ending);

struct Outcome {
  Ending ending = Ending::completed;
  /// The accepted results: in order of site name, but for a relay in the order of its visits.
  std::vector<Result> results;
  std::vector<Result> failures;
  /// The sites that were asked and did not answer.
  std::vector<std::string> silent;
  /// For a relay, the task's data after the last accepted result.
  Payload relayed;
  /// A sentence on what went wrong, by site name. Empty if nothing did.
  std::string reason;
  /// The sites whose policy keeps them out of the task, each with its cause. They leave the task's quorum.
  std::vector<Result> sat_out;

  /// Whether the task has no result only because every site that was asked sat it out.
  bool all_sat_out() const { return !sat_out.empty() && results.empty() && failures.empty() && silent.empty(); }
  bool ok() const { return ending == Ending::completed || ending == Ending::enough_responses; }
  /// Throws RoundFailed with the reason unless ok(), or SitesDeclined if all sites sat out.
  void require_ok() const {
    if (all_sat_out()) throw SitesDeclined(reason);
    if (!ok()) throw RoundFailed(reason);
  }
};

/// What an edge does with a task's results.
enum class AtEdges {
  forward,
  /// Their tensors arrive as their mean by sample count.
  average,
  /// The same, after the controller's `edge_rounds` among the edge's own sites. One that took no part has 0 samples.
  train,
};

/// Callbacks run on the controller's own thread, from the call that starts the task or while it waits for any task.
/// What one throws comes out of that call. If `before_send` throws, its task is cancelled.
struct Task {
  std::string name;
  Payload data;
  Acceptance accept;
  /// Sites still at work when the task ends are aborted. With this they go on, to Controller::on_late_result. A site
  /// owes at most one late result at a time, and none after a failed attempt, a retune, a pause or a restart.
  bool collect_late = false;
  /// The results come without their tensors, for Round::unmask. It needs the controller's `secure_aggregation`.
  bool masked = false;
  /// A site whose participant has a model in Round::personal gets that one's tensors.
  bool personal = false;
  AtEdges at_edges = AtEdges::forward;
  /// May change the data for one site, which then gets an encoding of its own.
  std::function<void(const std::string& site, Payload& data)> before_send;
  /// Sees each result, good or failed, in order of arrival.
  std::function<void(const Result& result)> on_result;
  std::function<void(const Outcome& outcome)> on_done;
  /// Makes the task about the best model of this group, if Round::has_best_model. It gets that model's tensors, each
  /// site starts from the state that it had then, and no state that a site saves counts.
  std::string best;
};

// In each of these, no `sites` means all of the round's, and no time-out means none.

struct BroadcastOptions {
  std::vector<std::string> sites;
  /// By default, all.
  std::optional<std::size_t> min_responses;
  /// How long to wait for the rest once the minimum is met.
  Duration grace{0};
  std::optional<Duration> timeout;
  /// Only this many sites get the task: the first to ask for one. `min_responses` is then by default this many.
  std::optional<std::size_t> first_come;
  /// Sites that have not fetched the task in this time no longer can.
  std::optional<Duration> join_window;
  /// With false, a site's error ends the task even if the others could meet the minimum. A lost site does not.
  bool tolerates_errors = true;
};

struct SendOptions {
  std::vector<std::string> sites;
  /// With it, each site in turn has this long to fetch the task. Without it, the first site to ask gets the task.
  std::optional<Duration> assignment_timeout;
  std::optional<Duration> timeout;
};

struct RelayOptions {
  std::vector<std::string> sites;
  /// A site that has not fetched the task in this time is skipped.
  std::optional<Duration> assignment_timeout;
  /// A site that has not answered in this time is skipped.
  std::optional<Duration> result_timeout;
  /// Failed sites are skipped while this many can still succeed.
  std::size_t min_responses = 1;
  std::optional<Duration> timeout;
};

/// A task that has been started. It belongs to its round, which cancels it if it is still open at the end.
class OpenTask {
 public:
  virtual ~OpenTask() = default;
  /// Handles what has arrived, without waiting, and says whether the task has ended.
  virtual bool done() = 0;
  /// The outcome lasts as long as the round.
  virtual Outcome& wait() = 0;
  virtual void cancel() = 0;
};

/// A stretch of a file in the result folder: `text`, and then all that Round::append has added under `key`, if any.
struct FilePart {
  std::string text;
  std::string key;
};

/// One attempt at one round. Nothing that it changes counts until the controller returns and the runtime commits.
/// When the runtime cancels the round, waiting calls throw an exception that the controller must let pass.
class Round {
 public:
  virtual ~Round() = default;

  virtual Context& context() = 0;
  /// From 1.
  int number() { return context().task().round; }
  /// The sites of the job, in order of name, but for the external ones.
  virtual const std::vector<std::string>& sites() const = 0;
  /// The sites that only score models: those that the job lists under `sites.external`, and those that have no `train`
  /// split. A task goes to one only if it names it.
  virtual std::vector<std::string> external_sites() const { return {}; }
  /// The `dataset` of the executor that takes `task` at `site`. Empty if it names none.
  virtual std::string dataset_of(const std::string& task, const std::string& site) const = 0;
  /// Whether the job has an executor for `task` at any of its sites.
  virtual bool has_executor(const std::string& /*task*/) const { return true; }
  /// Starts as the committed model. Assign the next one to it.
  virtual Payload& model() = 0;
  /// The edge that `site` dials, or with none the site itself.
  virtual std::string participant_of(const std::string& site) const = 0;
  /// The participants' own models, as committed. They go into the result folder as personal/NAME.safetensors.
  virtual std::map<std::string, std::vector<Tensor>>& personal() = 0;

  /// To many sites at once.
  virtual OpenTask& start_broadcast(Task task, BroadcastOptions options) = 0;
  /// To one site.
  virtual OpenTask& start_send(Task task, SendOptions options) = 0;
  /// To one site after another, each getting the last accepted result as its data.
  virtual OpenTask& start_relay(Task task, RelayOptions options) = 0;
  Outcome broadcast(Task task, BroadcastOptions options = {}) {
    return std::move(start_broadcast(std::move(task), std::move(options)).wait());
  }
  Outcome send(Task task, SendOptions options = {}) {
    return std::move(start_send(std::move(task), std::move(options)).wait());
  }
  Outcome relay(Task task, RelayOptions options = {}) {
    return std::move(start_relay(std::move(task), std::move(options)).wait());
  }

  /// Completes the results of a `masked` task by secure aggregation, and drops those of sites that fall away. Each
  /// then holds the mean of all updates, by sample count but for control variates. Of `custom` results, the first holds
  /// the sum. Throws RoundFailed if fewer remain than the threshold or than `least`.
  virtual void unmask(Outcome& outcome, std::size_t least, std::optional<Duration> step_timeout) = 0;

  /// Sends a side message to all sites, busy or not, and returns the answers that came in time, by site.
  virtual std::map<std::string, Metadata> ask(const std::string& topic, const Metadata& message, Duration timeout) = 0;

  /// A site's load average per core, as of its last heartbeat.
  virtual double load(const std::string& site) const = 0;
  /// Lets time pass, with `reason` as what the job waits for.
  virtual void wait(Duration time, const std::string& reason) = 0;

  /// Runs the aggregator on the model and the results, between the two aggregation events, and keeps its model.
  /// The model's metadata stays, unless the aggregator has changed it.
  virtual void aggregate(Aggregator& aggregator, const std::vector<Result>& results) = 0;
  /// Records metrics for rounds.jsonl, summary.json and history/GROUP.csv, under `group`, such as "test".
  virtual void record(const std::string& group, const Metrics& metrics) = 0;
  /// Labels them as means of the sites' values, rather than as those of the pooled samples.
  virtual void mark_averaged(const std::string& group) = 0;
  /// Records each site's own metrics beside those.
  virtual void record_sites(const std::string& group, const std::vector<Result>& results) = 0;
  /// Keeps the model as it is now, as best/GROUP.safetensors.
  virtual void keep_best(const std::string& group, const Metrics& metrics) = 0;
  /// The metrics of the model that was last kept so.
  virtual std::optional<Metrics> best(const std::string& group) const = 0;
  /// Whether that model is at hand for Task::best. An edge has only those of the job's current round.
  virtual bool has_best_model(const std::string& /*group*/) const { return false; }
  /// Records how that model scores on `split`. If that is the group itself, these metrics replace those that it has.
  virtual void record_best(const std::string& /*group*/, const std::string& /*split*/, const Metrics& /*metrics*/) {}
  /// Makes that model the one that `muster predict` uses, until a later round changes the round's model.
  virtual void prefer_best(const std::string& /*group*/) {}
  /// How often the site has said that the rows of this split have changed, in this job and those that it goes on from.
  virtual std::size_t changes_to(const std::string& /*split*/, const std::string& /*site*/) const { return 0; }
  /// Adds a file to the result folder, or replaces one that an earlier round added.
  virtual void save_file(const std::string& path, Bytes contents) = 0;
  /// Makes this the controller's last round.
  virtual void finish_early() = 0;
  /// Adds a sentence to the warnings in the job's status and summary.json, once however often it is given.
  virtual void warn(const std::string& /*sentence*/) {}
  /// Adds lines, such as a table, to the round's record. `muster simulate` and `muster job watch` print them.
  virtual void show(const std::string& /*text*/) {}

  // Asynchronous tasks outlive their round. They end with a restart, a pause, a retune or their controller, and with
  // the attempt that started them if that fails.

  /// Hands the task to these sites, and returns at once. No site may be among owing(), and the task has no callbacks
  /// and no masks. It takes no step, so a site's seeds do not depend on when in the round it is asked.
  virtual void start_async(const Task& task, const std::vector<std::string>& /*sites*/) {
    throw Error("the task \"" + task.name + "\" cannot outlive this round");
  }
  /// The sites whose answer to such a task next_result() has yet to return, in order of name.
  virtual std::vector<std::string> owing() const { return {}; }
  /// The oldest of those answers, good or failed, or that of `site`. Only now is it filtered and checked, and the state
  /// that the site has saved counts with this round. Returns nothing if none comes within a moment, so call it in a
  /// loop.
  virtual std::optional<Result> next_result(const std::string& /*site*/ = {}) { return std::nullopt; }
  /// Aborts all asynchronous tasks, and forgets their answers.
  virtual void cancel_async() {}
  /// Whether the server has not heard from the site for its `site_timeout`.
  virtual bool is_lost(const std::string& /*site*/) const { return false; }
  /// Counts one update of the site's for the `shares` of the job's status. `part` is how much of this round's step it
  /// makes, and nothing says that it was dropped for its age.
  virtual void record_share(const std::string& /*site*/, std::optional<double> /*part*/) {}

  // Saved state and files are written whole at each commit. For what only grows, such as a forest, these three cost a
  // commit just what its round has added.

  /// Adds bytes to the end of those under `key`. They last for the job, and a clone goes on from them.
  virtual void append(const std::string& key, std::string_view /*bytes*/) {
    throw Error("nothing can be appended to \"" + key + "\" here");
  }
  /// All that the committed rounds and this attempt have appended under `key`.
  virtual std::string appended(const std::string& /*key*/) const { return {}; }
  /// Like save_file, for a file that is put together only when someone downloads it.
  virtual void save_file_of_parts(const std::string& path, const std::vector<FilePart>& /*parts*/) {
    throw Error("the file \"" + path + "\" cannot be saved in parts here");
  }

  /// For a controller that has_fixed_cohort, before its first `masked` task of each round: has these sites, which are
  /// in order of name, agree on keys, unless they still have those of the round before. Returns the sites that each
  /// masked task must go to. Those are fewer if they have masked without the others before, since a site keeps to one
  /// cohort for a whole job. Returns nothing if the job says `secure_aggregation: false`.
  virtual std::optional<std::vector<std::string>> agree_on_masks(const std::vector<std::string>& /*sites*/) {
    return std::nullopt;
  }
};

/// How the runtime treats a controller's rounds.
struct RoundPolicy {
  std::optional<Duration> round_timeout;
  /// Whether a failed round is used up, rather than tried again.
  bool skip_failed = false;
  int max_failed_rounds = 3;
  Duration wait_for_sites = std::chrono::hours(24);
  int checkpoint_every = 1;
  int checkpoint_keep = 3;
  /// The wait after a failed attempt, which triples with each further one. Unset, it is 10 s, or none in a simulation.
  std::optional<Duration> retry_delay;

  /// Reads `round_timeout`, `on_failed_round`, `max_failed_rounds`, `retry_delay`, `wait_for_sites` and `checkpoints`.
  static RoundPolicy read(Options& options);
};

/// A controller's `secure_aggregation`. Sites read it from the signed job, so the server cannot weaken it.
struct SecureAggregation {
  static constexpr std::size_t max_sites = 1000;

  std::size_t threshold = 0;
  /// The width of a masked value of an update, and the largest magnitude that it can hold.
  int bits = 32;
  double range = 256;
  /// Set by the runtime for a controller that has_fixed_cohort, and whether the job has left the option out.
  bool pairwise = false;
  bool by_default = false;

  /// Nothing if the controller has no such option, or if it is `false`.
  static std::optional<SecureAggregation> read(Options& controller);
  /// Throws InputError unless the threshold suits a cohort of this size.
  void check(std::size_t cohort) const;
};

/// Leads a job's rounds at the server. The runtime owns the loop: it may cancel a round, run it again, or go on in a
/// new process, so a round must depend only on the model, the context's durable state and its seeds.
class Controller : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::controller;

  virtual int rounds() const = 0;
  virtual void run_round(Round& round) = 0;
  /// The names of the tasks that it hands out. A job with no executor for one of them fails its check.
  virtual std::vector<std::string> tasks() const { return {}; }
  /// Whether it may hand out other tasks too, as a script can. It is then taken to use those that the job's executors
  /// name.
  virtual bool has_other_tasks() const { return false; }
  /// What it asks for in one of those tasks. Sites read it too, from a controller that they build and never run.
  virtual TaskTraits task_traits(const std::string& /*task*/) const { return {}; }
  /// Tasks that its options need, and that users should not have to write an executor for. See TypeTraits::helpers.
  virtual std::vector<HelperTask> helpers() const { return {}; }
  /// Whether a job with no `model` fails its check.
  virtual bool needs_model() const { return true; }
  /// Throws InputError if it cannot run this job, which then fails its check.
  virtual void check(const JobInfo& /*job*/) const {}
  /// The folder of the result that it saves its files in, if it has its own. No two of a job's controllers can share
  /// one.
  virtual std::string result_folder() const { return {}; }
  virtual RoundPolicy policy() const { return {}; }
  /// Gets a filtered and checked result of a `collect_late` task that has ended. The context describes that task. The
  /// state that the site saved and the privacy that it spent count with the round that is open.
  virtual void on_late_result(const Result& /*result*/, Context& /*context*/) {}
  /// Whether each round begins by giving the model's tensors, as they are, to all sites that train. Those may then
  /// fetch a large model while the round before is still being committed.
  virtual bool sends_model_to_all() const { return false; }
  /// Whether each of its tasks for a ReleaseKind::sum goes to the same sites, all of which must answer. Such sums are
  /// masked by default, at no cost in round trips. See Round::agree_on_masks.
  virtual bool has_fixed_cohort() const { return false; }
};

}  // namespace muster
