#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>

#include "broker/roster.hpp"
#include "broker/server_config.hpp"
#include "broker/task_board.hpp"
#include "broker/upload.hpp"

namespace muster {

/// What the results in one message of an edge have in common.
struct EdgeBatch {
  std::size_t parts = 0;
  /// If the edge has run rounds of its own: a proto::EdgeRecord, and its best models as files.
  std::string edge_record;
  proto::FileList files;
  Bytes contents;

  /// Whether the results share one set of tensors, which is their mean.
  bool is_mean() const { return parts > 1; }
};

/// An answer whose framing, sender and task are in order. Its contents have yet to be checked.
struct Arrival {
  Assignment assignment;
  proto::Result message;
  Bytes tensors;
  /// Null unless it came through an edge.
  std::shared_ptr<const EdgeBatch> batch;
};

/// Requests and bytes since they were last taken.
struct Traffic {
  std::uint64_t bytes_down = 0;
  std::uint64_t bytes_up = 0;
  std::int64_t saved_down = 0;
  std::uint64_t joins = 0;

  std::uint64_t fetches = 0;
  /// By reason.
  std::map<std::string, std::uint64_t> refused_joins;
  std::map<std::string, std::uint64_t> refused_results;
};

struct Attendance {
  /// Agents that have been given the job, and those of them whose worker has asked for a task.
  std::set<std::string> invited;
  std::set<std::string> joined;
  /// Sites that refused the job or left it, each with a sentence that says so.
  std::map<std::string, std::string> left;
  /// Agents that cannot start a worker until one of their installed plugins has been built again.
  std::set<std::string> outdated;
  /// Sites that have said that they have no rows to train on.
  std::set<std::string> external;
};

/// The plugins that agents have said they run the job with.
struct PluginUses {
  std::map<std::string, std::vector<proto::PluginUse>> by_agent;
  /// Grows with each change.
  std::uint64_t version = 0;
};

struct SiteActivity {
  std::string site;
  TaskInfo task;
  bool fetched = false;
  double progress = 0;
};

/// Where one job's controller thread meets the threads that serve its sites: a task board behind a lock.
class TaskBroker {
 public:
  TaskBroker(std::string job, Roster& roster, const std::filesystem::path& spool_folder, const ResultLimit& limit,
             Log log);

  const std::string& job() const { return job_; }
  /// It holds the job's results, and has room for its tensors.
  Spool& spool() { return spool_; }

  // For the sites' requests.

  /// Holds the request for a while if there is no task.
  Outgoing fetch(const std::string& agent, const proto::Fetch& request, const Incoming& message,
                 const std::stop_token& stop);
  /// The agents of an edge's `parts` must be known to lie below it.
  proto::Receipt receive(const std::string& agent, proto::Result result, Incoming& request);
  void report(const std::string& agent, const proto::Report& report);

  /// For an edge: the assignments of one task to the sites below it. It too holds the request.
  Outgoing assignments(const std::string& edge, const proto::AssignmentsRequest& request, const Incoming& message,
                       const std::stop_token& stop);
  /// The tensors of the open task with this digest. A follower fetches them once for all of its sites. With an
  /// `asker`, the task must be for that agent, or for one below that edge.
  std::optional<Blob> tensors(const std::string& digest, const std::string& asker = {}) const;
  /// These agents below the edge have asked it for a task.
  void attend(const std::string& edge, const std::vector<std::string>& joined, const PluginUses& plugins = {},
              const std::set<std::string>& external = {});

  // For the controller.

  /// While one of these lives, edges are handed no assignments, so that they get all of a task's in one message.
  class Posting {
   public:
    explicit Posting(TaskBroker& broker);
    Posting(const Posting&) = delete;
    Posting& operator=(const Posting&) = delete;
    ~Posting();

   private:
    TaskBroker& broker_;
  };

  std::uint64_t post(Assignment assignment);
  /// Gives these agents the tensors of their next task, before there is one. `task` needs only its tensors, their
  /// digest and their size.
  void send_ahead(std::shared_ptr<const PostedTask> task, const std::set<std::string>& agents);
  /// Answers for a site, with a failure that the server itself has found.
  std::uint64_t post_failure(Assignment assignment, Status status, const std::string& cause);
  void withdraw(std::uint64_t id);
  /// Withdraws it, but lets a site that is at work on it finish, so that a retry finds the result ready. The site is
  /// told to stop once the job has moved on, or gives up on the site.
  void spare(std::uint64_t id);
  /// Returns whether the assignment was withdrawn.
  bool withdraw_unless_fetched(std::uint64_t id);
  /// Whether its answer can still be taken.
  bool is_open(std::uint64_t id);
  /// Like withdraw, but also for an assignment that collects late results.
  void drop(std::uint64_t id);
  /// Takes a site out of the job. `sentence` names it and says why.
  void leave_out(const std::string& site, const std::string& sentence);
  /// The oldest answer that has not been taken. It does not wait. Throws Error if results cannot be stored.
  std::optional<Arrival> take();
  /// Waits until `deadline` for news since the last call: an answer, a site that joins or leaves, or wake(). Returns
  /// whether there is any.
  bool await_news(Instant deadline, const std::stop_token& stop);
  void wake();
  /// Puts the sites that are waiting for a task first, in the order in which they asked.
  void sort_by_arrival(std::vector<std::string>& sites) const;
  /// Puts a line into the site's own log.
  void notify(const std::string& agent, const std::string& text);
  Attendance attendance() const;
  /// Nothing if its version is still `seen`.
  std::optional<PluginUses> plugins(std::optional<std::uint64_t> seen = {}) const;
  /// The sites that have refused the job since the last call, each with its cause.
  std::map<std::string, std::string> take_refusals();
  Traffic take_traffic();

  // For the scheduler and the admins.

  /// Gives the job to an agent, unless it has had it before. Returns whether it has now.
  bool invite(const std::string& agent);
  /// Aborts the tasks that sites are at work on: those with these names, or all. Returns their sites.
  std::vector<std::string> abort_tasks(const std::vector<std::string>& names);
  std::vector<SiteActivity> activity() const;
  /// Ends every site's run.
  void close(const std::string& reason);

  // At an edge.

  /// Lets an agent fetch this job's tasks. Unlike invite(), it leaves the agent's list of jobs to the server above.
  void admit(const std::string& agent);
  /// The answers to assignments that have an origin, after waiting until `deadline` for one.
  std::vector<Arrival> take_relayed(Instant deadline, const std::stop_token& stop);
  /// Adds answers that the edge has made itself.
  void relay(const std::vector<Arrival>& arrivals);
  /// The site of an open assignment. Empty if it is not open.
  std::string site_of(std::uint64_t id);
  /// Aborts the site's task that relays `origin`, or that is of the edge's own rounds.
  void abort_at(const std::string& site, std::uint64_t origin);

 private:
  /// A site's words go into logs and records, so they are kept short.
  static constexpr std::size_t max_cause = 2000;

  // These need the lock held.
  /// Of the sites in `external`, only the agent's own count.
  void join(const std::string& agent, const std::set<std::string>& external);
  void note_plugins(const std::string& agent, std::vector<proto::PluginUse> uses);
  void announce_news();
  /// Adds to a task's message what differs by site: the assignment's id, and the versions of the site's state.
  void address(proto::Task& task, const Assignment& assignment) const;
  /// Notes in `message` what the sender of `request` lacks of the task's tensors, and returns what its reply carries.
  Blob tensors_for(const proto::Fetch& request, const PostedTask& task, proto::Task& message);
  proto::RelayedAssignments gather_assignments(const std::string& edge, const std::set<std::uint64_t>& holding);
  void assignments_changed();
  /// Why the result, or any of the parts of an edge's, cannot count.
  Objection objection(const std::string& agent, const proto::Result& result) const;
  void accept(proto::Result result, const Bytes& contents);
  /// Has an assignment that is yet to be fetched start from the state that the site's earlier one has saved.
  static void follow_on(Assignment& next, const Arrival& answered);
  void fail(std::uint64_t id, Status status, const std::string& cause);
  void arrive(std::uint64_t id, proto::Result message, Bytes tensors, std::shared_ptr<const EdgeBatch> batch = {});
  void take_leave(const std::string& agent, const std::vector<std::string>& sites, const std::string& cause);
  void remove_sites(const std::string& agent, const std::vector<std::string>& sites, const std::string& sentence);
  bool all_left(const std::string& agent) const;
  void stop_spared(const std::string& site);
  void send_abort(const Assignment& assignment);
  proto::Receipt refuse(const std::string& agent, const proto::Result& result, const Objection& why);

  const std::string job_;
  Roster& roster_;
  const ResultLimit limit_;
  Log log_;
  Spool spool_;

  mutable std::mutex mutex_;
  TaskBoard board_;
  std::map<std::string, std::condition_variable_any> work_for_;
  std::map<std::uint64_t, std::shared_ptr<Upload>> uploads_;
  /// The fetches being held, by agent.
  std::map<std::string, std::pair<Instant, const Incoming*>> held_;
  /// See send_ahead. By agent, whether it has yet to be sent them.
  std::shared_ptr<const PostedTask> ahead_;
  std::map<std::string, bool> ahead_for_;
  std::deque<Arrival> inbox_;
  /// The same by site, in the same order.
  std::multimap<std::string, const Arrival*> untaken_;
  /// By site, without its task's data.
  std::map<std::string, Assignment> spared_;
  std::vector<Arrival> relayed_;
  std::set<std::string> attended_;
  std::condition_variable_any assignments_news_;
  std::uint64_t assignments_version_ = 0;
  int posting_ = 0;
  std::condition_variable_any news_;
  bool woken_ = false;
  std::exception_ptr spool_failure_;
  Attendance attendance_;
  PluginUses plugins_;
  std::map<std::string, std::string> refusals_;
  Traffic traffic_;
  std::optional<std::string> closed_;
};

}  // namespace muster
