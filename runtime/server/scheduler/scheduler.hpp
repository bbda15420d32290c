#pragma once

#include <array>
#include <condition_variable>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "server/jobs/job_index.hpp"
#include "server/scheduler/room.hpp"

namespace muster {

/// A job at one moment.
struct JobView {
  /// For a job that is not over, its reason says what it waits for.
  proto::JobRecord record;
  std::shared_ptr<JobArchive> archive;
  /// Null unless it is running.
  std::shared_ptr<JobRun> run;
  /// The job was stopped a while ago, and its thread has still not ended.
  bool stuck = false;
};

/// Keeps the list of jobs, starts each when its sites and a slot are free, and records how it ends.
/// Safe from any thread. Methods throw Refusal for a job that does not exist, or is in the wrong state.
class Scheduler {
 public:
  /// Goes on with the jobs that were running when the store was last used. `unbroken` says that no crash ended that.
  Scheduler(const ServerParts& server, Store& store, std::filesystem::path workspace, bool unbroken, Log log);
  ~Scheduler() { close(); }

  /// Stops the running jobs, and leaves them to go on at the next start.
  void close();

  /// Checks, stores and queues a job whose signature holds. The same bundle again is the same job. Throws InputError.
  void submit(const proto::Bundle& bundle, const OpenedBundle& opened, const Bytes& files);
  void abort(const std::string& id, const std::string& reason);
  /// Drops the open round and holds the job. Like resume, it is safe to repeat.
  void pause(const std::string& id, const std::string& reason);
  void resume(const std::string& id);
  /// Checks a signed retune, and adds it to the job. Throws InputError.
  void retune(const std::string& id, const proto::Bundle& retune, const std::string& caller);
  /// Pauses a running job because a site cannot run it with this many retunes, unless it has more by now. Returns false
  /// if the job has been paused for that retune before, and has been resumed all the same.
  bool pause_for_retune(const std::string& id, int retunes, const std::string& reason);
  /// Deletes a job that is over, with its files.
  void remove(const std::string& id);
  /// Looks at the queue again.
  void wake();

  JobView view(const std::string& id);
  /// Which jobs to list.
  struct Filter {
    /// Empty for any.
    std::set<proto::JobRecord::State> states;
    /// A glob. Empty for any.
    std::string name;
    /// Only jobs that were submitted before this one. Empty for none.
    std::string before;
    std::size_t limit = 0;
    /// Whether older jobs that are running or paused come on top of the limit.
    bool with_all_begun = false;
  };
  /// The latest `limit` that fit, oldest first.
  std::vector<JobView> views(const Filter& filter);
  /// How many jobs are in each state.
  std::array<int, proto::JobRecord::State_ARRAYSIZE> counts();
  /// Null unless the job exists.
  std::shared_ptr<JobArchive> archive(const std::string& id) const { return index_.find(id).archive; }
  /// Null unless the job exists and is running.
  std::shared_ptr<JobRun> running(const std::string& id) const { return index_.find(id).run; }
  std::set<std::string> running_jobs();
  /// Returns once the job's state is not `state`, or after `time`.
  void await_change(const std::string& id, proto::JobRecord::State state, Duration time, const std::stop_token& stop);

 private:
  /// How long a job that is stopped may take to end its thread, before the status says so.
  static constexpr Duration time_to_stop = std::chrono::seconds(2);

  struct Job {
    proto::JobRecord record;
    std::shared_ptr<JobArchive> archive;
    SiteNeeds needs;
    std::shared_ptr<JobRun> run;
    /// Its final state has yet to reach the store.
    bool unsaved = false;
    /// Whom it invites while it runs.
    SiteNeeds invites;
    /// Its place in the order of submission.
    std::size_t turn = 0;
    int retunes = 0;
  };

  struct Stopping {
    std::shared_ptr<JobRun> run;
    Instant since;
  };

  void work(const std::stop_token& stop);
  /// While this file exists, the job's folder is being made or removed. If a kill leaves it, the next start clears up.
  std::filesystem::path unsettled_mark(const std::string& id) const { return workspace_ / "unsettled" / id; }
  void settle(const std::string& id);
  // These need the lock held.
  void schedule();
  void try_to_start(Job& job, Room& room);
  /// Tells the roster which jobs are open.
  void make_offers();
  /// What a job that has yet to begin needs, given the owners' decisions. Throws Error if those rule it out.
  SiteNeeds needs_given(Job& job, const Consent& consent, const Room& room);
  void add(Job job);
  /// For the exception being handled. After a fault of this machine, the job waits in the queue.
  void fail_to_launch(Job& job, const std::exception& error);
  void launch(Job& job, const std::vector<std::string>& agents);
  void finish(Job& job, proto::JobRecord::State state, const std::string& reason);
  void save(Job& job);
  /// Leaves the job as it was if the store fails.
  void amend(Job& job, const std::function<void(proto::JobRecord&)>& change);
  void recover(Job& job, bool unbroken);
  /// Why a stored job cannot go on as it is. Empty if it can.
  std::string obstacle_to(const Job& job) const;
  /// Pauses a job that cannot go on as it is.
  void hold(Job& job, const std::string& reason);
  void halt(Job& job);
  /// The job's own log, or the server's if a fault of this machine keeps that from being opened.
  Log log_of(const Job& job) const;
  /// Gives the thread of a job that has just been stopped a moment to end.
  void await_stop(std::unique_lock<std::mutex>& lock, const std::string& id);
  bool is_stopping(const std::string& id) const;
  /// Throws Refusal if the job is in a final state.
  Job& unfinished(const std::string& id);
  Job* find(const std::string& id);
  Job& at(const std::string& id);
  JobView view_of(const Job& job) const;

  const ServerParts& server_;
  Store& store_;
  const std::filesystem::path workspace_;

  const Log log_;

  JobIndex index_;
  std::atomic<bool> woken_ = false;

  std::mutex submitting_;
  std::mutex mutex_;
  std::list<Job> jobs_;
  std::unordered_map<std::string, std::list<Job>::iterator> by_id_;
  /// The jobs that are not over, or whose end has yet to be stored, oldest first. Only these cost the scheduler time.
  std::list<Job*> open_;
  std::size_t turns_ = 0;
  /// How many run, during a pass over the queue.
  std::size_t running_ = 0;
  /// What the sites had free after the last pass over the queue.
  Room::Places places_;
  /// Whether the next tick makes a pass even if that is still so.
  bool due_ = true;
  /// Runs that have been told to stop, until their threads have.
  std::vector<Stopping> stopping_;
  std::condition_variable_any changed_;
  bool closed_ = false;
  /// How many revocations there were when the jobs' signers were last held against them.
  std::size_t revocations_seen_ = 0;
  std::jthread thread_;
};

}  // namespace muster
