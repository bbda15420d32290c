#include "core/job/component_host.hpp"

#include <muster/text.hpp>

#include "core/job/job_check.hpp"
#include "core/job/task_context.hpp"
#include "core/tensor/sparse_rows.hpp"

namespace muster {
namespace {

bool on_data(FilterPoint point) {
  return point == FilterPoint::data_leaving_server || point == FilterPoint::data_reaching_site;
}

}  // namespace

Payload apply_filter(Filter& filter, Payload payload, Context& context) {
  if (payload.kind == PayloadKind::sparse_diff && (!filter.takes_sparse() || filter.noise()))
    payload = to_dense(*context.task_data(), std::move(payload));
  return filter.process(std::move(payload), context);
}

void announce_refusal(HostSetup setup, Catalog& catalog, const std::string& reason) {
  ComponentHost host(std::move(setup), catalog);
  TaskContext context(host);
  context.set("reason", reason);
  host.announce(Event::job_refused, context);
}

ComponentHost::ComponentHost(HostSetup setup, Catalog& catalog) : setup_(std::move(setup)), catalog_(catalog) {
  const SideSpec& side = setup_.components;
  for (const ComponentEntry& entry : side.shared) once(entry);
  build(side.handlers);
  data_filters_ = build(side.data_filters);
  actors_ = build(side.actors);
  result_filters_ = build(side.result_filters);

  const bool on_server = setup_.site.empty();
  for (const auto& [entry, filter] : data_filters_)
    check_filter_point(*entry, static_cast<Filter&>(*filter),
                       on_server ? FilterPoint::data_leaving_server : FilterPoint::data_reaching_site);
  for (const auto& [entry, filter] : result_filters_)
    check_filter_point(*entry, static_cast<Filter&>(*filter),
                       on_server ? FilterPoint::result_reaching_server : FilterPoint::result_leaving_site);
}

std::vector<ComponentHost::Built> ComponentHost::build(const std::vector<ComponentEntry>& entries) {
  std::vector<Built> built;
  for (const ComponentEntry& entry : entries)
    if (setup_.site.empty() || matches_any(entry.sites, setup_.site)) built.push_back({&entry, &build(entry)});
  return built;
}

Component& ComponentHost::build(const ComponentEntry& entry) {
  std::vector<std::shared_ptr<Component>> added;
  const std::string type = entry.type();
  const Calling call(setup_.job.id, setup_.site, type);
  ComponentEntry running = entry;
  running.runs = true;
  OptionTraits declared;
  Component& component = *running.build(catalog_, added, &declared);
  const std::scoped_lock lock(mutex_);
  replaced_.merge(declared.replaced);
  for (const auto& one : added) types_[one.get()] = type;
  listeners_.insert(listeners_.end(), added.begin(), added.end());
  return component;
}

Component& ComponentHost::once(const ComponentEntry& entry) {
  if (const std::scoped_lock lock(mutex_); built_once_.contains(&entry)) return *built_once_[&entry];
  Component& component = build(entry);
  const std::scoped_lock lock(mutex_);
  return *built_once_.try_emplace(&entry, &component).first->second;
}

Component& ComponentHost::named(const std::vector<ComponentEntry>& entries, const std::string& id,
                                std::string_view what) {
  std::vector<std::string> ids;
  for (const ComponentEntry& entry : entries) {
    if (entry.id() == id) return once(entry);
    ids.push_back(entry.id());
  }
  throw Error(fmt::format("there is no {} \"{}\"{}", what, id, suggest(id, ids)));
}

std::vector<std::shared_ptr<Component>> ComponentHost::listeners() const {
  const std::scoped_lock lock(mutex_);
  return listeners_;
}

void ComponentHost::start() {
  TaskContext context(*this);
  started_ = true;
  fire(Event::about_to_start_run, context);
  fire(Event::start_run, context);
}

void ComponentHost::end() {
  if (!started_) return;
  std::call_once(ended_, [this] {
    TaskContext context(*this);
    announce(Event::about_to_end_run, context);
    announce(Event::end_run, context);
  });
}

void ComponentHost::fire(Event event, TaskContext& context) {
  for (const auto& listener : listeners()) {
    const Calling call = calling(*listener);
    context.scope.caller = listener.get();
    listener->on_event(event, context);
  }
  context.scope.caller = nullptr;
}

void ComponentHost::announce(Event event, Context& context) {
  for (const auto& listener : listeners()) {
    try {
      const Calling call = calling(*listener);
      listener->on_event(event, context);
    } catch (const FatalError& error) {
      if (event != Event::fatal_system_error) context.fatal_system_error(error.what());
    } catch (...) {
      setup_.log.error("a listener to {} failed: {}", to_string(event), current_error());
    }
  }
}

std::vector<Controller*> ComponentHost::controllers() const {
  std::vector<Controller*> controllers;
  controllers.reserve(actors_.size());
  for (const Built& actor : actors_) controllers.push_back(static_cast<Controller*>(actor.component));
  return controllers;
}

std::vector<Executor*> ComponentHost::executors() const {
  std::vector<Executor*> executors;
  executors.reserve(actors_.size());
  for (const Built& actor : actors_) executors.push_back(static_cast<Executor*>(actor.component));
  return executors;
}

Executor* ComponentHost::executor(const std::string& task) const {
  for (const auto& [entry, executor] : actors_)
    if (entry->takes(task)) return static_cast<Executor*>(executor);
  return nullptr;
}

std::vector<Filter*> ComponentHost::filters(FilterPoint point, const std::string& task, const std::string& site) const {
  std::vector<Filter*> chain;
  for (const auto& [entry, filter] : filters(point))
    if (matches_any(entry->tasks, task) && matches_any(entry->sites, site))
      chain.push_back(static_cast<Filter*>(filter));
  return chain;
}

const std::vector<ComponentHost::Built>& ComponentHost::filters(FilterPoint point) const {
  return on_data(point) ? data_filters_ : result_filters_;
}

std::vector<const ComponentEntry*> ComponentHost::filters_for_other_sites() const {
  std::vector<const ComponentEntry*> others;
  for (const auto* entries : {&setup_.components.data_filters, &setup_.components.result_filters})
    for (const ComponentEntry& entry : *entries)
      if (!matches_any(entry.sites, setup_.site)) others.push_back(&entry);
  return others;
}

void ComponentHost::filter(FilterPoint point, const std::vector<Filter*>& chain, Payload& payload,
                           TaskContext& context) {
  context.fire_with(on_data(point) ? Event::before_task_data_filter : Event::before_task_result_filter, payload);
  for (Filter* filter : chain) {
    const Calling call = calling(*filter);
    payload = apply_filter(*filter, std::move(payload), context);
  }
  // A site's own filters have the last word on what leaves it, so listeners then get a copy.
  std::optional<Payload> copy;
  context.fire_with(on_data(point) ? Event::after_task_data_filter : Event::after_task_result_filter,
                    point == FilterPoint::result_leaving_site ? copy.emplace(payload) : payload);
}

Metadata ComponentHost::answer(const std::string& topic, const Metadata& message) {
  Context::TopicHandler handler;
  {
    const std::scoped_lock lock(mutex_);
    const auto found = topics_.find(topic);
    if (found == topics_.end()) throw Error(fmt::format("no component has subscribed to the topic \"{}\"", topic));
    handler = found->second;
  }
  return handler(message);
}

const std::string& ComponentHost::type_of(const Component& component) const {
  static const std::string unknown = "a component";
  const std::scoped_lock lock(mutex_);
  const auto found = types_.find(&component);
  return found != types_.end() ? found->second : unknown;
}

std::set<std::string> ComponentHost::replaced_options() const {
  const std::scoped_lock lock(mutex_);
  return replaced_;
}

std::vector<std::string> ComponentHost::datasets_used() const {
  std::set<std::string> names;
  for (const auto& component : listeners())
    for (const std::string& name : component->datasets()) names.insert(name);
  for (const Built& actor : actors_) names.insert(actor.entry->dataset());
  for (const std::string& name : datasets_built()) names.insert(name);
  names.erase("");
  return {names.begin(), names.end()};
}

std::vector<std::string> ComponentHost::datasets_built() const {
  std::vector<std::string> names;
  const std::scoped_lock lock(mutex_);
  for (const auto& [entry, component] : built_once_)
    if (entry->kind == ComponentKind::dataset) names.push_back(entry->id());
  return names;
}

Metadata ComponentHost::stats() const {
  const std::scoped_lock lock(mutex_);
  return stats_;
}

}  // namespace muster
