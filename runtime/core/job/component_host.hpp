#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include <muster/controller.hpp>

#include "core/base/log.hpp"
#include "core/job/job_spec.hpp"
#include "core/plugins/crash_report.hpp"

namespace muster {

class TaskContext;

/// How a run reaches the process that hosts it. Each may be called from any thread, and any may be left empty.
struct HostHooks {
  std::function<std::string(std::string_view message)> sign;
  std::function<void(const TaskInfo& task, std::string_view name, double value, std::int64_t step)> metric;
  std::function<void(double fraction)> progress;
  /// Gets what components write to the log.
  std::function<void(std::string_view line)> log;
  std::function<void(const std::string& cause)> fatal_task_error;
  std::function<void(const std::string& cause)> fatal_system_error;
  /// A component has asked for a dataset, in order to read it through the runtime.
  std::function<void(const Component* caller)> opens_dataset;
  std::function<void(std::size_t count)> rows_used;
};

struct HostSetup {
  JobInfo job;
  std::int64_t seed = 0;
  /// Empty at the server.
  std::string site;
  std::optional<ComponentEntry> model;
  SideSpec components;
  Resources resources;
  std::stop_token abort;
  Log log;
  HostHooks hooks;
  std::size_t min_count = 1;
  /// At a site, the signed job's terms, which must outlive the run.
  const JobTerms* terms = nullptr;
};

/// Gives the filter the dense form of a sparse update, unless it takes that as it is.
Payload apply_filter(Filter& filter, Payload payload, Context& context);
/// Builds a machine's own handlers, and tells them that it has refused the job. Throws InputError.
void announce_refusal(HostSetup setup, Catalog& catalog, const std::string& reason);

/// One job at one participant: its components, and what they share for as long as the run lasts.
class ComponentHost {
 public:
  struct Built {
    const ComponentEntry* entry;
    Component* component;
  };

  /// Builds the components, but for the model and the datasets, which wait for their first use. Throws InputError.
  /// The catalog, and the settings that the entries point into, must outlive the run.
  ComponentHost(HostSetup setup, Catalog& catalog);

  /// Fires the two start events. Exceptions pass.
  void start();
  /// Fires the two end events, once however many threads call it, if the run was started.
  void end();
  /// Stops at the first listener that throws.
  void fire(Event event, TaskContext& context);
  /// Reaches every listener, and logs what they throw.
  void announce(Event event, Context& context);

  /// The job's controllers, in order.
  std::vector<Controller*> controllers() const;
  std::vector<Executor*> executors() const;
  /// The first executor that takes `task` at this site, or null.
  Executor* executor(const std::string& task) const;
  /// The filters at `point` for a task and a site, in order.
  std::vector<Filter*> filters(FilterPoint point, const std::string& task, const std::string& site) const;
  /// All filters at `point`, whichever tasks they take.
  const std::vector<Built>& filters(FilterPoint point) const;
  /// The entries of filters that are not built here, since their `sites` leaves this site out.
  std::vector<const ComponentEntry*> filters_for_other_sites() const;
  /// Passes `payload` through `chain`, between the two events of `point`.
  void filter(FilterPoint point, const std::vector<Filter*>& chain, Payload& payload, TaskContext& context);

  /// Runs the handler that a component has subscribed to `topic`. Throws Error if there is none.
  Metadata answer(const std::string& topic, const Metadata& message);
  Metadata stats() const;
  /// The type of the entry that a component was built from, or is nested in.
  const std::string& type_of(const Component& component) const;
  /// Hold this while calling one of its components.
  Calling calling(const Component& component) const { return {setup_.job.id, setup_.site, type_of(component)}; }
  /// See OptionTraits::replaced.
  std::set<std::string> replaced_options() const;
  /// The datasets that its executors name or its components declare, and any other that one has asked for so far.
  std::vector<std::string> datasets_used() const;
  /// Those that one has asked for so far.
  std::vector<std::string> datasets_built() const;
  const Log& log() const { return setup_.log; }
  Catalog& catalog() const { return catalog_; }

 private:
  friend class TaskContext;

  struct Property {
    Value value;
    bool is_public;
  };
  using Properties = std::map<std::string, Property, std::less<>>;
  std::vector<Built> build(const std::vector<ComponentEntry>& entries);
  Component& build(const ComponentEntry& entry);
  /// The component of `entries` with this id, built on first use.
  Component& named(const std::vector<ComponentEntry>& entries, const std::string& id, std::string_view what);
  Component& once(const ComponentEntry& entry);
  std::vector<std::shared_ptr<Component>> listeners() const;

  const HostSetup setup_;
  Catalog& catalog_;
  std::vector<Built> actors_;
  std::vector<Built> data_filters_;
  std::vector<Built> result_filters_;
  std::map<const ComponentEntry*, Component*> built_once_;
  std::atomic<bool> started_ = false;
  std::once_flag ended_;

  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Component>> listeners_;
  std::map<const Component*, std::string> types_;
  std::set<std::string> replaced_;
  Properties properties_;
  Metadata stats_;
  std::map<std::string, Context::TopicHandler> topics_;
};

}  // namespace muster
