#pragma once

#include <deque>
#include <map>
#include <memory>

#include "core/job/task_context.hpp"
#include "rounds/dispatch.hpp"
#include "rounds/round_host.hpp"

namespace muster {

/// The Round that a controller sees. All of it runs on the controller's thread: filters, checks and callbacks too.
class OpenRound final : public Round {
 public:
  OpenRound(RoundHost host, const TaskInfo& round, std::map<std::string, std::string> members);
  OpenRound(const OpenRound&) = delete;
  OpenRound& operator=(const OpenRound&) = delete;
  /// Withdraws what is still open.
  ~OpenRound() override;

  /// What the round has made of the committed state.
  JobState& state() { return state_; }
  /// The heads of the results that were aggregated, by site.
  std::map<std::string, Payload>& contributions() { return contributions_; }
  bool finishes_early() const { return finishes_early_; }
  /// Adds the sites, requests, bytes and metrics of this attempt.
  void describe_in(proto::RoundRecord& record);

  Context& context() override { return context_; }
  const std::vector<std::string>& sites() const override { return sites_; }
  std::string dataset_of(const std::string& task, const std::string& site) const override {
    return host_.spec.dataset_of(task, site);
  }
  Payload& model() override { return state_.model; }
  std::string participant_of(const std::string& site) const override { return host_.roster.participant_of(site); }
  std::map<std::string, std::vector<Tensor>>& personal() override { return state_.personal; }
  void unmask(Outcome& outcome, std::size_t least, std::optional<Duration> step_timeout) override;
  OpenTask& start_broadcast(Task task, BroadcastOptions options) override;
  OpenTask& start_send(Task task, SendOptions options) override;
  OpenTask& start_relay(Task task, RelayOptions options) override;
  std::map<std::string, Metadata> ask(const std::string& topic, const Metadata& message, Duration timeout) override;
  double load(const std::string& site) const override { return host_.roster.load(site); }
  void wait(Duration time, const std::string& reason) override;
  void aggregate(Aggregator& aggregator, const std::vector<Result>& results) override;
  void record(const std::string& group, const Metrics& metrics) override;
  void mark_averaged(const std::string& group) override;
  void record_sites(const std::string& group, const std::vector<Result>& results) override;
  void keep_best(const std::string& group, const Metrics& metrics) override;
  std::optional<Metrics> best(const std::string& group) const override;
  void save_file(const std::string& path, Bytes contents) override;
  void finish_early() override { finishes_early_ = true; }

 private:
  class RunningTask;

  template <class Options>
  OpenTask& start(Task task, Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options));
  /// Handles what has arrived and what is due, after waiting for either if `block`.
  void pump(bool block);
  /// Throws Error once lost sites have held the round up for `wait_for_sites`.
  void check_patience();
  void deliver(const Arrival& arrival);
  /// Decodes, filters and checks an answer.
  Result examine(const Arrival& arrival, TaskContext& context);
  void note(const Result& result, const proto::Result& message);
  /// Adds the time since the site was offered its task to its record.
  void close_span(const std::string& site);
  /// A group's name becomes a file's. Throws Error if it cannot.
  static std::string checked_group(const std::string& group);
  Payload decode(const Arrival& arrival);
  /// Keeps the record and the best models of the rounds that an edge has run.
  void note_edge(const Arrival& arrival);

  RoundHost host_;
  JobState state_;
  std::map<std::string, Metadata> notes_;
  TaskContext context_;
  std::vector<std::string> sites_;
  std::deque<std::unique_ptr<RunningTask>> tasks_;
  /// The task that each open offer belongs to, by assignment.
  std::map<std::uint64_t, RunningTask*> owners_;
  std::map<std::string, proto::RoundRecord::Site> seen_;
  /// The task that each site was last offered, and when, until it answers or the offer is withdrawn.
  std::map<std::string, std::pair<std::string, Instant>> offered_;
  /// A masked result, until it is unmasked.
  struct Held {
    std::shared_ptr<const PostedTask> task;
    PackedList packed;
    /// The site's state before it, which stands if the site falls away.
    std::string state;
  };
  std::map<std::string, Held> held_;
  /// The latest message of an edge whose tensors have passed, which its other parts need not read again.
  std::pair<std::shared_ptr<const EdgeBatch>, std::vector<Tensor>> passed_;
  std::map<std::string, proto::EdgeRecord> edges_;
  std::map<std::string, Payload> contributions_;
  const Instant began_ = Clock::now();
  std::int64_t saved_up_ = 0;
  std::uint64_t accepted_ = 0;
  std::uint64_t refused_ = 0;
  Instant next_look_ = Clock::now();
  std::optional<Instant> held_up_since_;
  MetricGroups metrics_;
  bool finishes_early_ = false;
};

}  // namespace muster
