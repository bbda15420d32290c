#pragma once

#include <list>

#include "broker/task_broker.hpp"

namespace muster {

/// The assignments whose answers a job still wants, whichever round they were posted in. An answer counts only if its
/// assignment is here.
///
/// An assignment is timely while its task is open, and late once a task that collects late results has ended. The table
/// is bounded: timely ones end with their attempt, and the broker leaves a site at most one late one. An
/// asynchronous assignment, of which a site also has at most one, is late from the start, and its answer waits here
/// until the controller asks for it. For the controller's thread.
class TasksInFlight {
 public:
  /// The open task that an answer goes to.
  class Listener {
   public:
    virtual ~Listener() = default;
    virtual void take(Result result) = 0;
  };

  explicit TasksInFlight(TaskBroker& broker) : broker_(broker) {}
  TasksInFlight(const TasksInFlight&) = delete;
  TasksInFlight& operator=(const TasksInFlight&) = delete;
  /// Aborts what is left, since its checks and callbacks belong to components that are about to go.
  ~TasksInFlight();

  void add(std::uint64_t id, const std::string& site, const PostedTask& task, Listener& listener);
  /// The assignment's task no longer waits for it.
  void withdraw(std::uint64_t id);
  /// Withdraws all timely assignments. If the attempt is not `committed`, its late ones go too, since the next attempt
  /// asks for the same work again.
  void end_attempt(bool committed);

  /// Takes an assignment that has been answered out of the table. Returns its listener, which is null for a late one,
  /// or nothing if the answer is no longer wanted.
  std::optional<Listener*> take(std::uint64_t id);
  /// How the versions of its state begin that the site may save for its late assignments.
  std::vector<std::string> late_states(const std::string& site) const;

  /// See Round::start_async.
  void add_async(std::uint64_t id, const std::string& site, const PostedTask& task);
  /// Keeps the answer if its assignment is asynchronous, and returns whether it is.
  bool hold(const Arrival& arrival);
  /// Takes the oldest such answer, or that of `site`, out of the table.
  std::optional<Arrival> take_held(const std::string& site);
  /// The sites that have an asynchronous assignment, answered or not, in order.
  std::vector<std::string> owing() const;
  /// Aborts the asynchronous assignments, but for those of one controller.
  void drop_async(std::optional<int> but_for = {});

 private:
  struct Entry {
    std::string site;
    std::string state_prefix;
    bool collects_late = false;
    /// Null once it is late.
    Listener* listener = nullptr;
    /// Whether the attempt that posted it is still open.
    bool provisional = true;
    int controller = 0;
  };

  void erase(std::uint64_t id);

  TaskBroker& broker_;
  std::map<std::uint64_t, Entry> entries_;
  /// The asynchronous ones, by site, and the answers to them in order of arrival.
  std::map<std::string, std::uint64_t> async_;
  std::list<Arrival> held_;
  /// The late ones, by site.
  std::set<std::pair<std::string, std::uint64_t>> late_;
};

}  // namespace muster
