#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <muster/payload.hpp>
#include <muster/traits.hpp>

namespace muster {

class Context;
class Split;
using Duration = std::chrono::milliseconds;

/// Tells running code to stop. It triggers at most once, and is safe to use from any thread.
class AbortSignal {
 public:
  AbortSignal() = default;
  explicit AbortSignal(std::stop_token token) : token_(std::move(token)) {}

  bool triggered() const { return token_.stop_requested(); }
  /// Sleeps until the time has passed or the signal triggers, and returns whether it has triggered.
  bool wait_for(Duration time) const;
  const std::stop_token& token() const { return token_; }

 private:
  std::stop_token token_;
};

/// An `after_` event fires only when its step has succeeded.
enum class Event {
  about_to_start_run,
  start_run,
  about_to_end_run,
  end_run,
  before_task_data_filter,
  after_task_data_filter,
  before_task_result_filter,
  after_task_result_filter,
  fatal_task_error,
  fatal_system_error,
  // At sites only.
  before_task_execution,
  after_task_execution,
  before_send_task_result,
  after_send_task_result,
  abort_task,
  // At the server only.
  round_start,
  round_end,
  before_aggregation,
  after_aggregation,
  site_joined,
  site_lost,
  /// Only for the handlers of site.yml and server.yml, and at the server for a job's own components when a site refuses
  /// it. The property "reason" says why. Where this machine is the one that refuses, there is no run, and no other
  /// event.
  job_refused,
};
std::string_view to_string(Event event);

enum class ComponentKind { controller, aggregator, executor, filter, handler, model, dataset, shared };
std::string_view to_string(ComponentKind kind);

/// Anything that a job or a site names by `type`. Derive from it directly for an object that others share by id.
///
/// The runtime may rebuild a component between tasks, so what affects results belongs in the context's durable state.
/// Calls come from one thread at a time, except `abort_task` and topic handlers, which interrupt a running task.
class Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::shared;
  virtual ~Component() = default;

  /// An exception fails the step that the event belongs to. Where there is nothing left to fail, it is logged.
  virtual void on_event(Event /*event*/, Context& /*context*/) {}

  /// The datasets of site.yml that it reads. A site whose `policy.datasets` leaves one out refuses the job before
  /// anything runs, and noise is charged to their budgets. One that the option `dataset` names need not be listed.
  virtual std::vector<std::string> datasets() const { return {}; }
  /// Whether it runs code from the job's folder. For the job's model and for any of the server's components, the
  /// server's `policy.job_code` must then allow that.
  virtual bool runs_job_code() const { return false; }
};

/// Listens to events, and does nothing else.
class Handler : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::handler;
};

/// Runs tasks at a site.
class Executor : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::executor;

  /// Owes a prompt return once `abort` triggers; what it returns then is dropped. One that takes longer than the
  /// site's `abort_grace` loses its process.
  virtual Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) = 0;
  /// What the task's result gives away. By default that goes by its PayloadKind: a model is an update, metrics are an
  /// evaluation, and a `custom` payload is a sum unless `summarizes` says otherwise. No answer here lets a model leave
  /// with less protection than an update has.
  virtual std::optional<ReleaseKind> releases(const std::string& /*task*/) const { return std::nullopt; }
  /// Whether the task's result is a summary that cannot be summed, and so leaves unmasked under secure aggregation.
  virtual bool summarizes(const std::string& /*task*/) const { return false; }
  /// What the task's result shows of the data, as a sentence for the site's officer, where its ReleaseKind says too
  /// little. `muster site check --job` prints it.
  virtual std::string discloses(const std::string& /*task*/) const { return {}; }

  /// Throws InputError if it cannot do what a controller asks of it in this task. The job then fails its check.
  virtual void check_task(const std::string& /*task*/, const TaskTraits& /*asked*/) const {}
  /// The most rows that its options let one task use, for `muster site check` to hold against the site's `min_count`.
  virtual std::optional<std::size_t> most_rows() const { return std::nullopt; }
  /// For `muster site check --job`: throws Error if this machine lacks what it needs. Returns what it has found, if it
  /// has looked for anything.
  virtual std::string check_site(Context& /*context*/) { return {}; }
  /// How much longer than the site's `abort_grace` it may take over the event `end_run`.
  virtual Duration time_to_end() const { return {}; }
};

enum class FilterPoint { data_leaving_server, data_reaching_site, result_leaving_site, result_reaching_server };

/// A release under the Gaussian mechanism.
struct GaussianNoise {
  /// The update's largest L2 norm, over the noise's deviation.
  double mu = 0;
  /// The delta at which to state epsilon, where no budget gives one.
  double delta = 0;
};

/// Changes a payload on its way.
class Filter : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::filter;

  virtual Payload process(Payload payload, Context& context) = 0;
  /// A job that places the filter elsewhere fails its check.
  virtual bool works_at(FilterPoint /*point*/) const { return true; }
  /// Task data leaving the server is filtered once for all sites, with no site in the context, unless this is true.
  virtual bool per_site() const { return false; }
  /// Set if it clips all floating tensors of a model's update and adds fresh noise, which the site's ledger charges.
  virtual std::optional<GaussianNoise> noise() const { return std::nullopt; }

  /// Whether it protects a model's update, and lets any other payload pass unchanged. A site that imposes such a filter
  /// applies it to every update, whatever the task is called, and refuses a `custom` payload in an update's place.
  virtual bool protects_updates() const { return noise().has_value(); }
  /// Whether it understands a `sparse_diff`. Any other filter, and any that adds noise, gets the dense form.
  virtual bool takes_sparse() const { return false; }
};

struct TaskInfo {
  /// Empty outside a task.
  std::string name;
  /// The controller's place in the job, from 0.
  int controller = 0;
  /// From 1, of `rounds`; 0 outside a round.
  int round = 0;
  int rounds = 0;
  /// How many tasks the controller started earlier in this round.
  int step = 0;
  /// From 1. A result must not depend on it.
  int attempt = 0;
};

/// One site's answer to a task.
struct Result {
  std::string site;
  Status status = Status::ok;
  std::string cause;
  Payload payload;
  /// The site's public properties.
  Metadata properties;
  /// With a `custom` payload, the site's floor. See Context::min_count.
  std::size_t min_count = 1;
  /// At the server, the task that it answers.
  TaskInfo task;
  /// From Round::next_result, that task's data, such as the model that the site began with. Otherwise null.
  std::shared_ptr<const Payload> task_data;

  bool ok() const { return status == Status::ok; }
};

/// Turns a round's accepted results into the next model.
class Aggregator : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::aggregator;

  /// `results` is not empty, is in order of site name, and fits the model's names, shapes and dtypes. Large tensors
  /// lie in files: read them block by block, so that memory does not grow with the number of sites.
  virtual Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& context) = 0;
  /// Unless this is true, results with a NaN or an infinity are refused before they get here.
  virtual bool accepts_non_finite() const { return false; }
  /// How many of so many sites may be hostile. A table's scaling and the choice of the best model then bear as many.
  virtual std::size_t bears(std::size_t /*sites*/) const { return 0; }
  /// A job whose quorum is smaller fails its check.
  virtual std::size_t min_results() const { return 1; }
  /// Whether it needs only the mean by Payload::weight_in_mean. Edges and secure aggregation can then replace the
  /// tensors of several results by their mean.
  virtual bool needs_only_mean() const { return false; }

  /// Whether `aggregate` may get a model in f32 where the results have 16 or 8 bits. The server then keeps the model's
  /// running values in f32, so that small updates add up.
  virtual bool takes_wide_model() const { return false; }

  /// Whether each participant, an edge or a site that has none, gets a model of its own.
  virtual bool is_personal() const { return false; }
  /// Turns what `aggregate` has made of each participant's results, with their sample count, into its next model.
  virtual void personalize(std::vector<Result>& /*participants*/, Context& /*context*/) {}
};

/// A job's `model` entry.
class Model : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::model;

  /// The weights before round 1. Any randomness must come from the context's seed.
  virtual std::vector<Tensor> initial_weights(Context& context) = 0;
  /// The tensors that are statistics rather than trainable parameters, as names or globs. By default, usual_buffers().
  virtual std::vector<std::string> buffers(Context& context);
  /// How many channels it takes images in. 0 if it takes any, or no images.
  virtual int channels() const { return 0; }
  /// The site whose answer to `first_model_task` is the first model, in place of `initial_weights`.
  virtual std::string from_site() const { return {}; }

  /// From a batch of inputs to the model's outputs: for classes, scores along dimension 1, before any softmax.
  using Predictor = std::function<Tensor(const Tensor& inputs)>;
  /// For `muster predict` and `muster site check`. Empty if the model is only tensors.
  virtual Predictor predictor(const Payload& /*weights*/, Context& /*context*/) { return {}; }
  /// In its place, for a model that reads a table's columns itself: the outputs for all rows, as f64 [rows, outputs]. A
  /// row that it cannot predict has NaN. Its inference.json says `"by_columns": true`.
  virtual Tensor predict_table(const Split& /*table*/, Context& /*context*/) {
    throw Error("the model reads no columns");
  }
  /// Throws InputError if it does not fit the job's `data`. The job then fails its check.
  virtual void check(const JobInfo& /*job*/) const {}
};

}  // namespace muster
