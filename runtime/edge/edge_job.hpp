#pragma once

#include <list>
#include <thread>

#include "core/job/job_spec.hpp"
#include "edge/edge_parts.hpp"
#include "wire/bundle.hpp"

namespace muster {

/// One job at an edge. One thread takes the assignments of the sites below from the server above, and relays
/// them through the edge's own broker. Another sends their results up. The rest is safe from any thread.
class EdgeJob {
 public:
  EdgeJob(const EdgeParts& edge, std::string id);
  EdgeJob(const EdgeJob&) = delete;
  EdgeJob& operator=(const EdgeJob&) = delete;
  ~EdgeJob();

  TaskBroker& broker() { return broker_; }
  /// Ends the sites' runs. Does not wait.
  void close();
  struct Submission {
    /// The signed job, as the server gives it.
    std::string control;
    /// By digest.
    std::map<std::string, proto::FileEntry> files;
  };
  /// Throws Refusal.
  std::shared_ptr<const Submission> submission(const std::stop_token& stop);
  /// Takes an `abort_task` from above.
  void abort(const proto::SideMessage& message);
  /// Rewrites a report from below for the server above, which knows the assignments by other ids.
  void translate(proto::Report& report);
  /// Adds to `news` which sites have joined the job or left it, unless the server has been told.
  void describe_attendance(proto::News& news);

 private:
  /// The relayed assignments that came with one task.
  struct Batch {
    std::set<std::uint64_t> unanswered;
    /// Results that wait for the rest, to be summed with them.
    std::vector<Arrival> held;
    Instant due = Instant::max();
    /// Stops the edge's own rounds, once the server has withdrawn all of these assignments.
    std::stop_source cancel;
  };
  struct RelayedAssignment {
    std::string site;
    /// Its assignment on this edge's broker. 0 if it takes part in the edge's own rounds.
    std::uint64_t posted = 0;
    std::shared_ptr<Batch> batch;
  };

  void fetch_assignments(const std::stop_token& stop);
  void withdraw(const proto::RelayedAssignments& reply);
  void post(const proto::RelayedAssignments& reply, const Bytes& tensors);
  void start_rounds(std::vector<Assignment> assignments, const std::stop_source& cancel);
  /// The job with just this many retunes. It keeps trying to reach the server, and throws RoundCancelled once stopped.
  JobSpec spec_with(int retunes, const std::stop_token& stop);

  void send_results(const std::stop_token& stop);
  /// Returns the groups that can go up at once, and keeps back those that are to be summed.
  std::vector<std::vector<Arrival>> sort_out(std::vector<Arrival> arrivals);
  std::vector<std::vector<Arrival>> take_due_sums();

  const EdgeParts& edge_;
  const std::string id_;
  const std::filesystem::path folder_;
  TaskBroker broker_;
  /// For the thread that fetches.
  TensorHistory history_;

  std::mutex submission_mutex_;
  std::shared_ptr<const Submission> submission_;
  int submission_retunes_ = 0;
  /// The text of job.yml, once the edge has needed it for rounds of its own.
  std::optional<std::string> job_text_;
  /// How many retunes the job has, as far as its tasks have shown.
  std::atomic<int> retunes_ = 0;

  std::mutex mutex_;
  /// By the ids that the server above has given them.
  std::map<std::uint64_t, RelayedAssignment> assignments_;
  std::map<std::string, std::uint64_t> assignment_of_;
  std::list<std::shared_ptr<Batch>> summing_;
  /// Cuts the held request for relayed assignments short.
  std::stop_source ask_again_;
  std::map<std::string, proto::Report> leaves_;
  std::optional<std::size_t> joins_told_;
  std::uint64_t plugins_told_ = 0;

  std::jthread rounds_;
  std::jthread sender_;
  std::jthread fetcher_;
};

}  // namespace muster
