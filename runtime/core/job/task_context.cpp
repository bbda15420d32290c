#include "core/job/task_context.hpp"

#include <utility>

#include "core/base/digest.hpp"
#include "core/base/secrets.hpp"
#include "core/learning/dataset_json.hpp"

namespace muster {
namespace {

void flatten(const Setting& setting, const std::string& name, Metadata& entries) {
  if (setting.form == Setting::Form::scalar) entries[name] = setting.path.empty() ? setting.text : setting.path;
  for (int index = 0; const Setting& item : setting.items) {
    const std::string key = setting.form == Setting::Form::map ? item.key : std::to_string(index++);
    flatten(item, name.empty() ? key : fmt::format("{}.{}", name, key), entries);
  }
}

}  // namespace

TaskContext::TaskContext(const TaskContext& outer, CallScope initial) : TaskContext(outer.run_, std::move(initial)) {
  const std::scoped_lock lock(run_.mutex_);
  properties_ = outer.properties_;
  scope.notes = outer.scope.notes;
}

void TaskContext::fire_with(Event event, Payload& payload) {
  with_payload(&payload, [this, event] { run_.fire(event, *this); });
}

void TaskContext::with_payload(Payload* payload, const std::function<void()>& call) {
  payload_ = payload;
  try {
    call();
  } catch (...) {
    payload_ = nullptr;
    throw;
  }
  payload_ = nullptr;
}

Metadata TaskContext::public_properties() const {
  const std::scoped_lock lock(run_.mutex_);
  ComponentHost::Properties visible = properties_;
  visible.insert(run_.properties_.begin(), run_.properties_.end());
  Metadata published;
  for (const auto& [key, property] : visible)
    if (property.is_public) published.emplace(key, property.value);
  return published;
}

void TaskContext::log(LogLevel level, std::string_view message) {
  run_.log().write(level, message);
  if (const auto& hook = run_.setup_.hooks.log; hook && level != LogLevel::debug && !scope.is_local) hook(message);
}

void TaskContext::report_metric(std::string_view name, double value, std::int64_t step) {
  if (const auto& hook = run_.setup_.hooks.metric; hook && !scope.is_local) hook(scope.task, name, value, step);
}

void TaskContext::report_progress(double fraction) {
  if (const auto& hook = run_.setup_.hooks.progress; hook && !scope.is_local) hook(fraction);
}

void TaskContext::report_stat(std::string_view name, Value value) {
  if (scope.is_local) return;
  const std::scoped_lock lock(run_.mutex_);
  run_.stats_.insert_or_assign(std::string(name), std::move(value));
}

void TaskContext::annotate(const std::string& site, const std::string& name, Value value) {
  if (scope.notes != nullptr) (*scope.notes)[site].insert_or_assign(without_secrets(name), without_secrets_in(value));
}

std::uint64_t TaskContext::seed_at(const std::string& site, std::string_view purpose) const {
  const TaskInfo& at = scope.task;
  return seed_of({fmt::format("{} {} {} {}", run_.setup_.seed, at.controller, at.round, at.step), site, purpose});
}

void TaskContext::secure_random(std::span<std::byte> out) const { random_bytes(out); }

std::string TaskContext::sign(std::string_view message) const {
  if (!run_.setup_.hooks.sign) throw Error("there is no key to sign with");
  return run_.setup_.hooks.sign(fmt::format("muster component\n{}\n{}", job().id, message));
}

void TaskContext::set_rows_used(std::size_t count) {
  if (const auto& hook = run_.setup_.hooks.rows_used) hook(count);
  const std::scoped_lock lock(run_.mutex_);
  rows_used_ = count;
}

const Controller* TaskContext::controller() const {
  const JobTerms* terms = run_.setup_.terms;
  if (terms == nullptr || scope.task.controller < 0 || scope.task.controller >= std::ssize(terms->controllers))
    return nullptr;
  return terms->controllers[scope.task.controller].built.get();
}

Payload TaskContext::run_locally(const TaskInfo& task, const Payload& data, const AbortSignal& abort) {
  const auto taker =
      std::ranges::find_if(run_.actors_, [&](const auto& actor) { return actor.entry->takes(task.name); });
  if (on_server() || taker == run_.actors_.end()) return Context::run_locally(task, data, abort);
  if (!local_) local_ = std::make_shared<LocalRuns>();
  TaskContext context(
      run_, {.task = task, .task_data = &data, .state = &local_->state, .caller = scope.caller, .is_local = true});
  const Calling call = run_.calling(*taker->component);
  auto& [executor, parts, reads] = local_->copies[taker->entry];
  if (executor == nullptr) {
    ComponentEntry entry = *taker->entry;
    entry.runs = true;
    executor = static_cast<Executor*>(entry.build(run_.catalog(), parts).get());
    for (const Event event : {Event::about_to_start_run, Event::start_run})
      for (const auto& part : parts) part->on_event(event, context);
  }
  Payload result = executor->execute(task.name, data, context, abort);
  std::ranges::copy(context.record_charges.noises, std::back_inserter(record_charges.noises));
  // The site counts only the rows of the caller's result, such as those that a model is scored on. Those that the model
  // was trained on are held to the floor here, by the same rule.
  reads = reads || context.opened_dataset_;
  const bool too_few =
      context.rows_used_ ? *context.rows_used_ < min_count() : reads && std::cmp_less(result.samples, min_count());
  if (min_count() > 1 && too_few)
    throw TaskDeclined(
        fmt::format("its result would come from fewer than {} rows, the site's policy.min_count", min_count()));
  return result;
}

Dataset& TaskContext::dataset(const std::string& name) {
  Dataset& found = find_dataset(name);
  if (const auto& hook = run_.setup_.hooks.opens_dataset) hook(scope.caller);
  const std::scoped_lock lock(run_.mutex_);
  opened_dataset_ = true;
  return found;
}

Dataset& TaskContext::find_dataset(const std::string& name) {
  return static_cast<Dataset&>(run_.named(run_.setup_.components.datasets, name, "dataset in site.yml named"));
}

Metadata TaskContext::dataset_entry(const std::string& name) {
  find_dataset(name);
  Metadata entries;
  flatten(*std::ranges::find(run_.setup_.components.datasets, name, &ComponentEntry::id)->setting, "", entries);
  return entries;
}

std::string TaskContext::dataset_json(const std::string& name, const std::filesystem::path& folder) {
  find_dataset(name);
  return entry_as_json(*std::ranges::find(run_.setup_.components.datasets, name, &ComponentEntry::id), job().data,
                       run_.catalog(), folder);
}

void TaskContext::warn(const std::string& predicate) {
  run_.log().warning("{} {}", on_server() ? "the server" : site(), predicate);
  const std::scoped_lock lock(run_.mutex_);
  if (warnings_.size() < 5 && std::ranges::count(warnings_, predicate) == 0) warnings_.push_back(predicate);
}

Model& TaskContext::model() {
  if (!run_.setup_.model) throw Error("the job has no \"model\"");
  return static_cast<Model&>(run_.once(*run_.setup_.model));
}

Component& TaskContext::shared_component(const std::string& id) {
  return run_.named(run_.setup_.components.shared, id, "shared component");
}

DurableState& TaskContext::state() const {
  if (scope.state == nullptr)
    throw Error("durable state is within reach only during a round, or a task until its result is ready");
  return *scope.state;
}

std::optional<Payload> TaskContext::load_state(const std::string& key) {
  const auto found = state().entries.find(key);
  return found == state().entries.end() ? std::nullopt : std::optional(found->second);
}

void TaskContext::save_state(const std::string& key, Payload state) {
  this->state().entries.insert_or_assign(key, std::move(state));
  this->state().marks.erase(key);
  this->state().changed = true;
}

void TaskContext::set(const std::string& key, Value value, PropertyOptions options) {
  const std::scoped_lock lock(run_.mutex_);
  if (options.lifetime == Lifetime::run) properties_.erase(key);
  (options.lifetime == Lifetime::run ? run_.properties_ : properties_)
      .insert_or_assign(key, ComponentHost::Property{std::move(value), options.is_public});
}

std::optional<Value> TaskContext::get(std::string_view key) const {
  const std::scoped_lock lock(run_.mutex_);
  for (const ComponentHost::Properties* properties : {&properties_, &std::as_const(run_.properties_)})
    if (const auto found = properties->find(key); found != properties->end()) return found->second.value;
  return std::nullopt;
}

void TaskContext::subscribe(const std::string& topic, TopicHandler handler) {
  const std::scoped_lock lock(run_.mutex_);
  run_.topics_.insert_or_assign(topic, std::move(handler));
}

void TaskContext::fatal_task_error(const std::string& cause) {
  if (const auto& hook = run_.setup_.hooks.fatal_task_error) hook(cause);
}

void TaskContext::fatal_system_error(const std::string& cause) {
  if (const auto& hook = run_.setup_.hooks.fatal_system_error) hook(cause);
}

}  // namespace muster
