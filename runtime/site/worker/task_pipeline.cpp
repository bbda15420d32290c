#include "site/worker/task_pipeline.hpp"

#include "core/base/digest.hpp"
#include "core/tensor/payload_codec.hpp"
#include "wire/routes.hpp"

namespace muster {

TaskPipeline::TaskPipeline(PipelineSetup setup, Catalog& catalog, Channel& channel)
    : site_(setup.run.site),
      job_(setup.run.job.id),
      channel_(channel),
      state_(std::move(setup.state_folder), *setup.release.disk),
      simulated_(setup.simulated),
      policy_(std::move(setup.policy)),
      audit_(setup.audit),
      run_(with_hooks(std::move(setup.run)), catalog),
      release_(std::move(setup.release), policy_, run_, job_, site_, simulated_) {}

HostSetup TaskPipeline::with_hooks(HostSetup setup) {
  setup.abort = run_abort_.get_token();
  setup.hooks.progress = [this](double fraction) { report_progress(fraction); };
  setup.hooks.fatal_task_error = [this](const std::string& cause) { fatal_task_error(cause); };
  setup.hooks.fatal_system_error = [this](const std::string& cause) { fatal_system_error(cause); };
  if (policy_.share_logs)
    setup.hooks.log = [this](std::string_view text) {
      proto::Report report;
      auto& line = *report.add_lines();
      line.set_site(site_);
      line.set_text(text.substr(0, 1000));
      channel_.report(report);
    };
  if (!policy_.share_points) return setup;
  setup.hooks.metric = [this](const TaskInfo& task, std::string_view name, double value, std::int64_t step) {
    proto::Report report;
    auto& point = *report.add_points();
    point.set_site(site_);
    point.set_name(name.substr(0, 200));
    point.set_value(value);
    point.set_step(step);
    point.set_round(task.round);
    channel_.report(report);
  };
  return setup;
}

void TaskPipeline::start() {
  try {
    run_.start();
  } catch (...) {
    fatal_system_error(current_error());
  }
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
  Settled settled;
  Status step = Status::bad_task_data;
  try {
    settled = run_steps(fetched, received, context, step);
  } catch (...) {
    settled.result = {.status = step, .cause = cause_of_failure()};
    if (!stop.stop_requested() && !aborted_since())
      run_.log().warning("task \"{}\" of round {} failed at {} ({}): {}", task.name(), task.round(), site_,
                         to_string(step), current_error_in_detail());
  }
  if (const auto cause = seal()) {
    run_.log().info("task \"{}\" of round {} ended at {}: {}", task.name(), task.round(), site_, *cause);
    settled = {.result = {.status = Status::task_aborted, .cause = policy_.shared(*cause)}};
  }

  // A site that is stopping says nothing, so that the round waits for it to come back rather than failing.
  if (!stop.stop_requested()) {
    audit(settled, task);
    Result& result = settled.result;
    result.site = site_;
    result.payload.cookies = received.cookies;
    if (!result.ok()) result.properties = context.public_properties();
    address(settled, task);
    context.scope.state = nullptr;
    context.scope.result = &result;
    const bool visible = !release_.is_step(task.name());
    if (visible) run_.announce(Event::before_send_task_result, context);
    if (channel_.send(settled.answer, stop) && visible) run_.announce(Event::after_send_task_result, context);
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

std::string TaskPipeline::cause_of_failure() {
  try {
    throw;
  } catch (const PolicyRefusal& refusal) {
    leave(refusal.what(), true);
    return refusal.what();
  } catch (const FatalError& error) {
    leave(error.what());
  } catch (const DataError& error) {
    if (policy_.share_errors == ErrorSharing::full) return error.detail();
    return policy_.shared(fmt::format("{}; the site's own log says where", error.what()));
  } catch (...) {
    return policy_.shared(current_error());
  }
  return policy_.shared(current_error());
}

void TaskPipeline::address(Settled& settled, const proto::Task& task) const {
  const Result& result = settled.result;
  proto::Result& message = settled.answer.message;
  message.set_assignment(task.assignment());
  message.set_round(task.round());
  message.set_site(site_);
  message.add_contributors(site_);
  message.set_status(static_cast<std::uint32_t>(result.status));
  message.set_cause(result.cause.substr(0, 10'000));
  message.set_ends_run(leave_cause().has_value());
  message.mutable_peer()->set_job(job_);
  if (!result.ok()) *message.mutable_peer()->mutable_properties() = encode_entries(result.properties);
  if (message.peer().ByteSizeLong() > 2 * max_metadata_bytes) message.mutable_peer()->clear_properties();
  *message.mutable_head()->mutable_cookies() = task.head().cookies();
}

void TaskPipeline::audit(Settled& settled, const proto::Task& task) const {
  if (audit_ == nullptr) return;
  const Answer& answer = settled.answer;
  Metadata details{{"job", job_},
                   {"task", task.name().substr(0, 200)},
                   {"round", task.round()},
                   {"bytes", static_cast<std::int64_t>(answer.tensors.size())},
                   {"sha256", sha256(answer.tensors)}};
  if (!settled.result.ok()) details["cause"] = settled.result.cause.substr(0, 10'000);
  if (answer.message.has_privacy()) details["epsilon"] = answer.message.privacy().epsilon();
  if (settled.result.ok()) details["samples"] = answer.message.head().samples();
  for (const auto& metric : answer.message.head().metrics()) details["metrics." + metric.name()] = metric.value();
  try {
    audit_->record(site_, "result", std::string(to_string(settled.result.status)), details);
  } catch (const Error& error) {
    run_.log().error("{}", error.what());
    settled = {.result = {.status = Status::task_result_filter_error, .cause = "the site cannot write its audit log"}};
  }
}

TaskPipeline::Settled TaskPipeline::run_steps(const Fetched& fetched, Payload& received, TaskContext& context,
                                              Status& step) {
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

  if (release_.is_step(task.name())) return take_step(task, received);

  step = Status::task_unknown;
  policy_.check_task(task.name());
  Executor* executor = run_.executor(task.name());
  if (executor == nullptr) throw Error(fmt::format("no executor takes the task \"{}\" at {}", task.name(), site_));

  step = Status::execution_exception;
  if (const std::pair round(task.controller(), task.round()); std::exchange(round_, round) != round) {
    cache_.clear();
    state_.prune(task);
  }
  task.set_key(release_.key_of(task, fetched.tensors));
  Settled settled = obtain(task, *executor, context, step);
  if (!simulated_ && !aborted_since()) cache_[{task.key(), task.state()}] = settled;
  // A mask's keys are fresh for each attempt, so sealing comes after the cache.
  step = Status::task_result_filter_error;
  release_.seal(settled.answer, settled.release, task);
  return settled;
}

TaskPipeline::Settled TaskPipeline::obtain(const proto::Task& task, Executor& executor, TaskContext& context,
                                           Status& step) {
  if (task.rerun()) return execute(task, executor, context, step);
  if (const auto cached = cache_.find({task.key(), task.state()}); cached != cache_.end()) return cached->second;
  const auto stored = release_.charged(task);
  if (!stored) return execute(task, executor, context, step);
  const auto& [message, tensors] = stored->answer;
  return {
      {.payload = decode_payload(message.head(), tensors.lazily_joined())}, stored->answer, stored->protection.release};
}

TaskPipeline::Settled TaskPipeline::take_step(const proto::Task& task, const Payload& data) {
  try {
    Answer answer = release_.take_step(task.name(), data);
    answer.message.set_state(task.state());
    return {.answer = std::move(answer)};
  } catch (const Error& error) {
    // These causes are about the protocol, and the server needs them whatever `share_errors` says.
    run_.log().warning("{} refuses {} of round {}: {}", site_, task.name(), task.round(), error.what());
    return {.result = {.status = Status::execution_exception, .cause = error.what()}};
  }
}

TaskPipeline::Settled TaskPipeline::execute(const proto::Task& task, Executor& executor, TaskContext& context,
                                            Status& step) {
  DurableState state = state_.load(task.state());
  context.scope.state = &state;
  Payload payload = *context.task_data();
  const auto filter = [&](FilterPoint point) {
    throw_if_aborted();
    run_.filter(point, run_.filters(point, task.name(), site_), payload, context);
    throw_if_aborted();
  };

  step = Status::task_data_filter_error;
  filter(FilterPoint::data_reaching_site);

  step = Status::execution_exception;
  context.fire_with(Event::before_task_execution, payload);
  throw_if_aborted();
  payload = executor.execute(task.name(), std::move(payload), context, AbortSignal(current_->abort.get_token()));
  throw_if_aborted();
  step = Status::execution_result_error;
  encode_result(payload, context);
  step = Status::execution_exception;
  context.fire_with(Event::after_task_execution, payload);

  step = Status::task_result_filter_error;
  filter(FilterPoint::result_leaving_site);
  ResultRelease::Parcel parcel = release_.pack(payload, context);

  step = Status::execution_exception;
  parcel.answer.message.set_state(state.changed ? state_.save(task, state) : task.state());
  step = Status::task_result_filter_error;
  release_.charge(parcel, task);
  return {{.payload = std::move(payload), .properties = context.public_properties()},
          std::move(parcel.answer),
          parcel.protection.release};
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

Metadata TaskPipeline::stats() const {
  Metadata stats = run_.stats();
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
