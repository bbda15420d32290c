#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include <muster/component.hpp>
#include <muster/dataset.hpp>

namespace muster {

class Controller;

struct JobInfo {
  std::string id;
  std::string name;
  /// This machine's copy of the job folder.
  std::filesystem::path folder;
  DataSpec data;
  /// The fewest sites that it runs with.
  std::size_t min_sites = 1;
  /// Whether it has a `model` entry.
  bool has_model = false;
  /// The admin who signed it, and their organisation, as their certificate has them.
  std::string submitter;
  std::string org;
  /// The model's `buffers`: tensors that are statistics, beside those that Model::buffers names.
  std::vector<std::string> buffers;
  /// The model's `frozen`: tensors that no site may change, as names or globs.
  std::vector<std::string> frozen;
};

/// What scripts are kept from, on a machine whose policy has `sandbox`.
struct Sandbox {
  /// What a script may read besides its interpreter, its job and that job's datasets.
  std::vector<std::filesystem::path> read;
  /// The kit, the workspace and the settings, which stay hidden even inside a folder that it may read.
  std::vector<std::filesystem::path> hidden;
  /// The files and folders of all datasets. Those that a job does not declare are hidden in the same way.
  std::vector<std::filesystem::path> datasets;
};

/// What this machine lets a component use.
struct Resources {
  std::string device = "auto";
  int threads = 1;
  /// The command that runs scripts.
  std::vector<std::string> python{"python3"};
  /// Others, which a job can choose by name. One named "*" stands for any.
  std::map<std::string, std::vector<std::string>> environments;
  /// Scripts have the terminal, as under `muster job debug`.
  bool foreground = false;
  std::optional<Sandbox> sandbox;
};

enum class LogLevel { debug, info, warning, error };
enum class Lifetime { task, run };

struct PropertyOptions {
  /// A public property travels to the peer, with each task or result.
  bool is_public = false;
  Lifetime lifetime = Lifetime::task;
};

/// Durable state under a key that begins like this holds a site's own values of some of the model's tensors. They
/// replace the server's in the models that the site gets when the job has completed.
inline constexpr std::string_view local_layers_key = "local layers ";

/// What a component can know and do. It is valid during the call that it is passed to. Logging, reporting, properties
/// and the fatal errors are safe from any thread; the rest belongs to the calling thread.
class Context {
 public:
  using TopicHandler = std::function<Metadata(const Metadata& message)>;
  virtual ~Context() = default;

  virtual const JobInfo& job() const = 0;
  virtual const TaskInfo& task() const = 0;
  virtual bool on_server() const = 0;
  /// At a site, its name. At the server, the site that the call is about, if there is one.
  virtual const std::string& site() const = 0;
  virtual const Resources& resources() const = 0;
  /// Triggers when the whole run is ending.
  virtual AbortSignal run_abort() const = 0;

  /// The task's data as it crossed the wire. Null outside a task.
  virtual const Payload* task_data() const = 0;
  /// During a task's events, the payload on its way, which a listener may change: the task's data until execution,
  /// and the result after it; in `after_aggregation`, the new model. Null at other times, and in the send events.
  /// A change made after a site's result filters has no effect.
  virtual Payload* payload() = 0;
  /// During the two send events, the result as it is sent. Null at other times.
  virtual const Result* result() const = 0;

  /// Writes to the job's log on this machine, and from a site with `share_logs` to the server's too.
  virtual void log(LogLevel level, std::string_view message) = 0;
  /// Sends a point of a curve to the server, outside any result and its filters.
  virtual void report_metric(std::string_view name, double value, std::int64_t step) = 0;
  /// How much of the task is done, from 0 to 1. Cheap enough to call for every batch.
  virtual void report_progress(double fraction) = 0;
  /// Adds an entry to what `muster job stats` shows for this site.
  virtual void report_stat(std::string_view name, Value value) = 0;

  /// At the server, during a round, adds an entry to a site's record in rounds.jsonl.
  virtual void annotate(const std::string& site, const std::string& name, Value value) = 0;

  /// Derived from the job's seed, the site, the controller, the round, the step and `purpose`. The server can derive
  /// it too, so keys and privacy noise must come from secure_random.
  virtual std::uint64_t seed(std::string_view purpose) const = 0;
  virtual void secure_random(std::span<std::byte> out) const = 0;
  /// Signs with this participant's key. The signature is valid for no other job and no other use of the key.
  virtual std::string sign(std::string_view message) const = 0;

  /// A dataset of site.yml. This and the next three throw Error, saying what there is, when there is no such thing.
  virtual Dataset& dataset(const std::string& name) = 0;
  /// Its entry there, by dotted keys such as "train.images", with absolute paths.
  virtual Metadata dataset_entry(const std::string& name) = 0;
  /// The job's `model` entry.
  virtual Model& model() = 0;
  /// An entry of this side's `components`.
  template <class T>
  T& component(const std::string& id) {
    if (auto* found = dynamic_cast<T*>(&shared_component(id))) return *found;
    throw Error("the component \"" + id + "\" has another type than expected");
  }

  /// Durable state, which lasts for the job and survives restarts. What a task or a round saves counts only once its
  /// round is committed: a retry sees the state from before. Keys are shared by all components, so prefix yours.
  virtual std::optional<Payload> load_state(const std::string& key) = 0;
  virtual void save_state(const std::string& key, Payload state) = 0;

  /// Properties live in memory. One set for the task hides one set for the run.
  void set(const std::string& key, Value value) { set(key, std::move(value), PropertyOptions{}); }
  virtual void set(const std::string& key, Value value, PropertyOptions options) = 0;
  virtual std::optional<Value> get(std::string_view key) const = 0;
  /// The public properties that came with the task or the result.
  virtual const Metadata& peer() const = 0;

  /// At a site, answers Round::ask for `topic` until the run ends. The handler runs on another thread, even mid-task.
  virtual void subscribe(const std::string& topic, TopicHandler handler) = 0;

  /// Aborts the current task. At the server, fails this attempt at the round.
  virtual void fatal_task_error(const std::string& cause) = 0;
  /// Ends this site's run. At the server, fails the job.
  virtual void fatal_system_error(const std::string& cause) = 0;

  /// The site's floor: no figure may leave that comes from fewer rows. The site holds whole results to it. An executor
  /// must do the same for the parts of a result, such as one column's mean.
  virtual std::size_t min_count() const { return 1; }
  /// Says how many different rows have gone into the task's result so far. Without it, an executor that opens a dataset
  /// is taken to have used its result's `samples`.
  virtual void set_rows_used(std::size_t /*count*/) {}
  /// At a site, the task's controller as the signed job describes it, for options that the server must not be able to
  /// change. It is built only to be asked. Null if the site lacks its type.
  virtual const Controller* controller() const { return nullptr; }
  /// Logs a warning. During a site's task the job's status gets it too, after the site's name and as far as
  /// `share_points` allows, so word it as in "has skipped 3 files".
  virtual void warn(const std::string& predicate) { log(LogLevel::warning, predicate); }
  /// A dataset's entry as JSON, for a program that reads the files itself: with lists, numbers and absolute paths. The
  /// splits that a holdout makes are written below `folder`, and listed as if they had files of their own. So are all
  /// splits of a table that the site maps or filters.
  virtual std::string dataset_json(const std::string& name, const std::filesystem::path& /*folder*/) {
    throw Error("there is no dataset \"" + name + "\"");
  }
  /// For a controller or an aggregator that works or waits for long. The job's status shows `doing`, as in "waiting for
  /// strategy.py", until a call with no text. Throws if the round has been cancelled or has run out of time, and the
  /// caller must let that pass.
  virtual void check_in(const std::string& /*doing*/) {}
  /// At a site, has a second copy of the executor that takes `task` run it, for an executor that builds on another's
  /// work. The copy has state of its own, which lasts until the calling task ends. Nothing that it reports leaves the
  /// site, and no filter sees its data or its result. Throws TaskDeclined if it has used fewer rows than min_count().
  virtual Payload run_locally(const TaskInfo& task, const Payload& /*data*/, const AbortSignal& /*abort*/) {
    throw Error("no executor takes the task \"" + task.name + "\" here");
  }

 protected:
  virtual Component& shared_component(const std::string& id) = 0;
};

}  // namespace muster
