#pragma once

#include <deque>
#include <map>
#include <memory>

#include "rounds/result_intake.hpp"
#include "rounds/running_task.hpp"

namespace muster {

/// The Round that a controller sees. All of it runs on the controller's thread: filters, checks and callbacks too.
class OpenRound final : public Round {
 public:
  /// `check_in` is called whenever the controller waits. It throws if the attempt must end.
  OpenRound(OpenAttempt& attempt, Controller& controller, std::function<void()> check_in);

  /// The heads of the results that were aggregated, by site.
  std::map<std::string, Payload>& contributions() { return contributions_; }
  bool finishes_early() const { return finishes_early_; }

  Context& context() override { return context_; }
  const std::vector<std::string>& sites() const override { return sites_; }
  std::vector<std::string> external_sites() const override { return {state_.external.begin(), state_.external.end()}; }
  std::string dataset_of(const std::string& task, const std::string& site) const override {
    return host_.spec.dataset_of(task, site);
  }
  bool has_executor(const std::string& task) const override;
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
  bool has_best_model(const std::string& group) const override {
    return attempt_.kept_model(best_path(group)).has_value();
  }
  void record_best(const std::string& group, const std::string& split, const Metrics& metrics) override;
  void prefer_best(const std::string& group) override;
  std::size_t changes_to(const std::string& split, const std::string& site) const override;
  void save_file(const std::string& path, Bytes contents) override;
  void warn(const std::string& sentence) override;
  void show(const std::string& text) override;
  void finish_early() override { finishes_early_ = true; }
  void start_async(const Task& task, const std::vector<std::string>& sites) override;
  std::vector<std::string> owing() const override { return attempt_.in_flight.owing(); }
  std::optional<Result> next_result(const std::string& site) override;
  void cancel_async() override { attempt_.in_flight.drop_async(); }
  bool is_lost(const std::string& site) const override { return host_.roster.lost(site); }
  void record_share(const std::string& site, std::optional<double> part) override;
  void append(const std::string& key, std::string_view bytes) override;
  std::string appended(const std::string& key) const override;
  void save_file_of_parts(const std::string& path, const std::vector<FilePart>& parts) override;
  std::optional<std::vector<std::string>> agree_on_masks(const std::vector<std::string>& sites) override;

 private:
  template <class Options>
  OpenTask& start(Task task, Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options));
  /// Throws Error unless all of `sites` are in the job. Returns the task's place in the round.
  TaskInfo place_task(const std::string& name, const std::vector<std::string>& sites) const;
  /// Handles what has arrived and what is due. If nothing has arrived, it first waits for either, at most `until` then.
  void pump(Instant until);
  /// Returns whether there were any.
  bool deliver_arrivals();
  /// `listener` is null for a late result.
  void deliver(const Arrival& arrival, TasksInFlight::Listener* listener);
  TaskContext context_of(const Arrival& arrival);
  /// Throws Error once lost sites have held the round up for `wait_for_sites`.
  void check_patience();

  OpenAttempt& attempt_;
  const RoundHost& host_;
  JobState& state_;
  TaskContext& context_;
  Controller& controller_;
  const std::function<void()> check_in_;
  ResultIntake intake_;
  std::vector<std::string> sites_;
  std::deque<std::unique_ptr<RunningTask>> tasks_;
  std::map<std::string, Payload> contributions_;
  Instant last_look_;
  std::optional<Instant> held_up_since_;
  /// While the controller waits in next_result: for which site, or empty for any.
  std::optional<std::string> awaits_async_;
  std::int64_t async_arrivals_ = 0;
  bool finishes_early_ = false;
  /// Of the latest masked task. It holds for the steps that unmask it too.
  bool masks_tolerate_errors_ = true;
  std::set<std::string> recorded_groups_;
};

}  // namespace muster
