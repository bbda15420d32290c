#pragma once

#include <string>

#include <muster/record_privacy.hpp>

#include "core/job/component_host.hpp"
#include "core/tensor/durable_state.hpp"

namespace muster {

/// What the runtime knows about the call that a context is for. The pointers are borrowed, and may be null.
struct CallScope {
  TaskInfo task;
  /// At the server, the site that the call is about.
  std::string site;
  Metadata peer;
  const Payload* task_data = nullptr;
  const Result* result = nullptr;
  DurableState* state = nullptr;
  /// What components have said of each site in this round.
  std::map<std::string, Metadata>* notes = nullptr;
  /// The executor or the listener that is being called.
  const Component* caller = nullptr;
  /// See Context::check_in.
  std::function<void(const std::string& doing)> check_in;
  /// The call comes from Context::run_locally, so nothing that it reports is passed on.
  bool is_local = false;
};

/// The noise for single records that has been drawn during a task.
struct RecordCharges {
  std::vector<RecordNoise> noises;
  /// Whether the task's own executor has reported any. That of Context::run_locally is charged, but covers nothing.
  bool by_executor = false;
};

/// The Context of one task, one round or one event of a run.
class TaskContext final : public Context {
 public:
  explicit TaskContext(ComponentHost& run, CallScope initial = {}) : scope(std::move(initial)), run_(run) {}
  /// For a call within the round of `outer`, whose properties it starts with.
  TaskContext(const TaskContext& outer, CallScope initial);

  CallScope scope;
  RecordCharges record_charges;

  /// Fires `event` with `payload` open to its listeners.
  void fire_with(Event event, Payload& payload);
  void with_payload(Payload* payload, const std::function<void()>& call);
  Metadata public_properties() const;
  /// Like seed(), but the same at every site.
  std::uint64_t round_seed(std::string_view purpose) const { return seed_at("", purpose); }
  /// Null outside a job.
  const JobTerms* terms() const { return run_.setup_.terms; }

  const JobInfo& job() const override { return run_.setup_.job; }
  const TaskInfo& task() const override { return scope.task; }
  bool on_server() const override { return run_.setup_.site.empty(); }
  const std::string& site() const override { return on_server() ? scope.site : run_.setup_.site; }
  const Resources& resources() const override { return run_.setup_.resources; }
  AbortSignal run_abort() const override { return AbortSignal(run_.setup_.abort); }
  const Payload* task_data() const override { return scope.task_data; }
  Payload* payload() override { return payload_; }
  const Result* result() const override { return scope.result; }
  const Metadata& peer() const override { return scope.peer; }

  void log(LogLevel level, std::string_view message) override;
  void report_metric(std::string_view name, double value, std::int64_t step) override;
  void report_progress(double fraction) override;
  void report_stat(std::string_view name, Value value) override;
  void annotate(const std::string& site, const std::string& name, Value value) override;
  std::uint64_t seed(std::string_view purpose) const override { return seed_at(site(), purpose); }
  void secure_random(std::span<std::byte> out) const override;
  std::string sign(std::string_view message) const override;
  Dataset& dataset(const std::string& name) override;
  Metadata dataset_entry(const std::string& name) override;
  std::string dataset_json(const std::string& name, const std::filesystem::path& folder) override;
  void warn(const std::string& predicate) override;
  /// What components have said through warn().
  const std::vector<std::string>& warnings() const { return warnings_; }
  Model& model() override;
  std::optional<Payload> load_state(const std::string& key) override;
  void save_state(const std::string& key, Payload state) override;
  using Context::set;
  void set(const std::string& key, Value value, PropertyOptions options) override;
  std::optional<Value> get(std::string_view key) const override;
  void subscribe(const std::string& topic, TopicHandler handler) override;
  void fatal_task_error(const std::string& cause) override;
  void fatal_system_error(const std::string& cause) override;
  std::size_t min_count() const override { return run_.setup_.min_count; }
  void set_rows_used(std::size_t count) override;
  const Controller* controller() const override;
  void check_in(const std::string& doing) override {
    if (scope.check_in) scope.check_in(doing);
  }
  Payload run_locally(const TaskInfo& task, const Payload& data, const AbortSignal& abort) override;

 private:
  /// The second copy of an executor, with the components that are nested in it.
  struct LocalCopy {
    Executor* executor = nullptr;
    std::vector<std::shared_ptr<Component>> parts;
    /// Whether it has ever opened a dataset.
    bool reads = false;
  };
  struct LocalRuns {
    DurableState state;
    std::map<const ComponentEntry*, LocalCopy> copies;
  };

  Component& shared_component(const std::string& id) override;
  Dataset& find_dataset(const std::string& name);
  DurableState& state() const;
  std::uint64_t seed_at(const std::string& site, std::string_view purpose) const;

  ComponentHost& run_;
  Payload* payload_ = nullptr;
  std::vector<std::string> warnings_;
  std::shared_ptr<LocalRuns> local_;
  /// These are guarded by the run's mutex.
  ComponentHost::Properties properties_;
  std::optional<std::size_t> rows_used_;
  bool opened_dataset_ = false;
};

}  // namespace muster
