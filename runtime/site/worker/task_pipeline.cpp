#include "site/worker/task_pipeline.hpp"

#include "core/tensor/payload_codec.hpp"
#include "site/release/report_release.hpp"
#include "wire/routes.hpp"

namespace muster {

TaskPipeline::TaskPipeline(PipelineSetup setup, Catalog& catalog, Channel& channel)
    : site_(setup.run.site),
      job_(setup.run.job.id),
      channel_(channel),
      state_(std::move(setup.state_folder), *setup.release.disk),
      simulated_(setup.simulated),

      run_(with_hooks(std::move(setup.run)), catalog),
      datasets_(setup.release, run_, job_, site_, simulated_),
      release_(std::move(setup.release), run_, job_, site_, simulated_, channel) {}

HostSetup TaskPipeline::with_hooks(HostSetup setup) {
  setup.abort = run_abort_.get_token();
  setup.hooks.progress = [this](double fraction) { report_progress(fraction); };
  setup.hooks.fatal_task_error = [this](const std::string& cause) { fatal_task_error(cause); };
  setup.hooks.fatal_system_error = [this](const std::string& cause) { fatal_system_error(cause); };
  setup.hooks.log = [this](std::string_view text) { release_.side_reports().line(text); };
  setup.hooks.metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    release_.side_reports().point(task, name, value, step);
  };
  setup.hooks.opens_dataset = [this](const Component* caller) { release_.floor().opened_dataset(caller); };
  setup.hooks.rows_used = [this](std::size_t count) { release_.floor().set_rows_used(count); };
  return setup;
}

void TaskPipeline::start() {
  try {
    run_.start();
  } catch (...) {
    run_.log().error("{} cannot start: {}", site_, current_error_in_detail());
    fatal_system_error(cause_without_data());
  }
}

Duration TaskPipeline::time_to_end() const {
  Duration time{};
  for (const Executor* executor : run_.executors()) time += executor->time_to_end();
  return time;
}

void TaskPipeline::open(const proto::Task& task) {
  const std::scoped_lock lock(mutex_);
  current_.emplace(
      Current{.assignment = task.assignment(),
              .info = {task.name(), task.controller(), task.round(), task.rounds(), task.step(), task.attempt()}});
}

void TaskPipeline::process(const Fetched& fetched, const std::function<bool()>& aborted_early,
                           const std::stop_token& stop) {
  const proto::Task& task = fetched.reply.task();
  open(task);
  if (run_abort_.stop_requested() || aborted_early()) abort_task(leave_cause().value_or("the task was aborted"));

  Payload received;
  TaskContext context(run_, {.task = current_task()});
  std::optional<Parcel> parcel;
  Status step = Status::bad_task_data;
  try {
    parcel = run_steps(fetched, received, context, step);
  } catch (...) {
    leave_if_fatal();
    parcel = release_.failure(step, context.task());
    if (!stop.stop_requested() && !aborted_since() && parcel->result().status != Status::sat_out)
      run_.log().warning("task \"{}\" of round {} failed at {} ({}): {}", task.name(), task.round(), site_,
                         to_string(step), current_error_in_detail());
  }
  if (const auto cause = seal()) {
    run_.log().info("task \"{}\" of round {} ended at {}: {}", task.name(), task.round(), site_, *cause);
    parcel = release_.aborted(*cause);
  }

  // A site that is stopping says nothing, so that the round waits for it to come back rather than failing.
  if (!stop.stop_requested()) {
    release_.address(*parcel, task, context, leave_cause().has_value());
    const Result& result = parcel->result();
    context.scope.state = nullptr;
    context.scope.result = &result;
    const bool visible = !release_.is_step(task.name());
    if (visible) run_.announce(Event::before_send_task_result, context);
    if (release_.send(*parcel, stop) && visible) run_.announce(Event::after_send_task_result, context);
    if (result.status == Status::sat_out)
      run_.log().info("{} sits out task \"{}\" of round {}: {}", site_, task.name(), task.round(), result.cause);
    // Tasks can come a thousand to the second, which would drown the log.
    if (result.ok() && visible && !simulated_ && Clock::now() >= next_log_line_) {
      next_log_line_ = Clock::now() + Duration(100);
      run_.log().info("finished task \"{}\" of round {}", task.name(), task.round());
    }
  }
  {
    const std::scoped_lock lock(mutex_);
    current_.reset();
    ++tasks_done_;
  }
  report_leave_cause();
}

void TaskPipeline::leave_if_fatal() {
  try {
    throw;
  } catch (const FatalError& error) {
    leave(current_error(), dynamic_cast<const PolicyRefusal*>(&error) != nullptr);
  } catch (...) {  // NOLINT(bugprone-empty-catch): any other fails only the task
  }
}

Parcel TaskPipeline::run_steps(const Fetched& fetched, Payload& received, TaskContext& context, Status& step) {
  proto::Task task = fetched.reply.task();
  if (fetched.tensors.size() != task.size())
    throw Error(fmt::format("the task announces {} bytes but has {}", task.size(), fetched.tensors.size()));
  received = decode_payload(task.head(), fetched.tensors);
  context.scope.task_data = &received;

  step = Status::missing_peer_context;
  if (!task.has_peer()) throw Error("the task does not say where it comes from");
  step = Status::bad_peer_context;
  if (task.peer().sender() != fetched.server)
    throw Error(
        fmt::format("the task claims to come from \"{}\", but {} sent it", task.peer().sender(), fetched.server));
  context.scope.peer = decode_entries(task.peer().properties());
  step = Status::run_mismatch;
  if (task.peer().job() != job_)
    throw Error(fmt::format("the task belongs to job {}, not to job {}", task.peer().job(), job_));

  if (release_.is_step(task.name())) return release_.take_step(task, received);

  step = Status::task_unknown;
  release_.check_task(task.name());
  Executor* executor = run_.executor(task.name());
  if (executor == nullptr) throw Error(fmt::format("no executor takes the task \"{}\" at {}", task.name(), site_));

  step = Status::execution_exception;
  if (const std::pair round(task.controller(), task.round()); std::exchange(round_, round) != round) {
    cache_.clear();
    state_.prune(task);
  }
  task.set_key(release_.key_of(task, fetched.tensors));
  Parcel parcel = obtain(task, *executor, context, step);
  if (!simulated_ && !aborted_since()) cache_.insert_or_assign({task.key(), task.state()}, parcel);
  // A mask's keys are fresh for each attempt, so sealing comes after the cache.
  step = Status::task_result_filter_error;
  release_.seal(parcel, task);
  return parcel;
}

Parcel TaskPipeline::obtain(const proto::Task& task, Executor& executor, TaskContext& context, Status& step) {
  if (task.rerun()) return execute(task, executor, context, step);
  if (const auto cached = cache_.find({task.key(), task.state()}); cached != cache_.end()) return cached->second;
  auto stored = release_.charged(task);
  return stored ? std::move(*stored) : execute(task, executor, context, step);
}

Parcel TaskPipeline::execute(const proto::Task& task, Executor& executor, TaskContext& context, Status& step) {
  DurableState state = state_.load(task.state());
  if (auto excused = release_.begin(context.task(), state)) return std::move(*excused);
  datasets_.check(context);
  context.scope.state = &state;
  Payload payload = *context.task_data();
  const auto filter = [&](FilterPoint point) {
    throw_if_aborted();
    run_.filter(point, release_.filters(point, payload, context), payload, context);
    throw_if_aborted();
  };

  step = Status::task_data_filter_error;
  filter(FilterPoint::data_reaching_site);

  step = Status::execution_exception;
  context.fire_with(Event::before_task_execution, payload);
  throw_if_aborted();
  context.scope.caller = &executor;
  {
    const Calling call = run_.calling(executor);
    payload = executor.execute(task.name(), std::move(payload), context, AbortSignal(current_->abort.get_token()));
  }
  context.scope.caller = nullptr;
  throw_if_aborted();
  step = Status::execution_result_error;
  check_sendable(payload, context);
  if (auto excused = release_.excuse(payload, context.task())) return std::move(*excused);
  step = Status::execution_exception;
  context.fire_with(Event::after_task_execution, payload);

  step = Status::task_result_filter_error;
  filter(FilterPoint::result_leaving_site);
  Parcel parcel = release_.pack(std::move(payload), datasets_.news(context), context);
  step = Status::execution_exception;
  const std::string version = state.changed ? state_.save(task, state) : task.state();
  step = Status::task_result_filter_error;
  release_.charge(parcel, task, version);
  return parcel;
}

void TaskPipeline::throw_if_aborted() const {
  if (current_->abort.stop_requested()) throw Error("the task was aborted");
}

std::optional<std::string> TaskPipeline::seal() {
  const std::scoped_lock waits_for_listeners(aborting_);
  const std::scoped_lock lock(mutex_);
  current_->sending = true;
  return current_->aborted_at ? std::optional(current_->abort_cause) : std::nullopt;
}

void TaskPipeline::abort_task(const std::string& cause, const std::set<std::uint64_t>& among) {
  const std::scoped_lock holds_the_result(aborting_);
  std::unique_lock lock(mutex_);
  if (!current_ || current_->sending || current_->aborted_at ||
      (!among.empty() && !among.contains(current_->assignment)))
    return;
  current_->aborted_at = Clock::now();
  current_->abort_cause = cause;
  std::stop_source signal = current_->abort;
  TaskContext context(run_, {.task = current_->info});
  lock.unlock();
  signal.request_stop();
  run_.announce(Event::abort_task, context);
}

void TaskPipeline::interrupt(const std::string& cause) {
  run_abort_.request_stop();
  abort_task(cause);
}

void TaskPipeline::fatal_task_error(const std::string& cause) {
  // A listener to this event may raise it again.
  thread_local bool raising = false;
  if (std::exchange(raising, true)) return;
  TaskContext context(run_, {.task = current_task()});
  run_.log().error("fatal task error at {}: {}", site_, cause);
  run_.announce(Event::fatal_task_error, context);
  abort_task(cause);
  raising = false;
}

bool TaskPipeline::leave(const std::string& cause, bool by_policy) {
  if (const std::scoped_lock lock(mutex_); leave_cause_)
    return false;
  else
    std::tie(leave_cause_, left_by_policy_) = std::pair(cause, by_policy);
  TaskContext context(run_, {.task = current_task()});
  run_.log().error("fatal system error at {}: {}", site_, cause);
  run_.announce(Event::fatal_system_error, context);
  run_abort_.request_stop();
  return true;
}

void TaskPipeline::fatal_system_error(const std::string& cause) {
  if (!leave(cause)) return;
  interrupt(cause);
  report_leave_cause();
}

void TaskPipeline::report_leave_cause() {
  std::unique_lock lock(mutex_);
  // During a task, its result goes first.
  if (!leave_cause_ || current_) return;
  const proto::Report report = leave_report(site_, *leave_cause_, left_by_policy_);
  lock.unlock();
  channel_.report(report);
}

void TaskPipeline::report_progress(double fraction) {
  std::unique_lock lock(mutex_);
  if (!current_ || std::clamp(fraction, 0.0, 1.0) != fraction) return;
  current_->progress = fraction;
  proto::Report report;
  report.mutable_progress()->set_assignment(current_->assignment);
  report.mutable_progress()->set_fraction(fraction);
  lock.unlock();
  channel_.report(report);
}

TaskInfo TaskPipeline::current_task() const {
  const std::scoped_lock lock(mutex_);
  return current_ ? current_->info : TaskInfo();
}

std::optional<Instant> TaskPipeline::aborted_since() const {
  const std::scoped_lock lock(mutex_);
  return current_ && !current_->sending ? current_->aborted_at : std::nullopt;
}

std::optional<std::string> TaskPipeline::leave_cause() const {
  const std::scoped_lock lock(mutex_);
  return leave_cause_;
}

void TaskPipeline::answer(const proto::SideMessage& question, proto::Report& report) {
  const bool for_stats = question.topic() == topic::get_stats;
  release_.side_reports().answer(report, question, for_stats ? stats() : Metadata(), [&] {
    return for_stats ? run_.stats() : run_.answer(question.topic(), decode_entries(question.body()));
  });
}

Metadata TaskPipeline::stats() const {
  Metadata stats;
  const std::scoped_lock lock(mutex_);
  stats["job"] = job_;
  stats["tasks_done"] = tasks_done_;
  stats["status"] = leave_cause_ ? "ended" : "idle";
  if (!current_) return stats;
  stats["status"] = current_->aborted_at ? "aborting" : "running";
  if (current_->sending) stats["status"] = "sending";
  stats["task"] = current_->info.name;
  stats["round"] = current_->info.round;
  stats["progress"] = current_->progress;
  return stats;
}

}  // namespace muster
