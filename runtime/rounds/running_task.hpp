#pragma once

#include "rounds/assignment_maker.hpp"
#include "rounds/dispatch.hpp"

namespace muster {

/// One task of a round. It posts what its dispatch offers, gives the dispatch the answers, and calls the controller
/// back.
class RunningTask final : public OpenTask, public Offers, public TasksInFlight::Listener {
 public:
  /// Handles what has arrived for any of the round's tasks. If nothing has, it first waits, at most until this time.
  using Pump = std::function<void(Instant until)>;

  RunningTask(OpenAttempt& attempt, Pump pump, Task task, const TaskInfo& info, bool needs_all)
      : attempt_(attempt),
        pump_(std::move(pump)),
        task_(std::move(task)),
        info_(info),
        maker_(attempt, task_, info, needs_all) {}

  template <class Options>
  void begin(Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options)) {
    dispatch_ = make({*this, describe(info_), std::move(task_.data), attempt_.host.time.now()}, std::move(options));
    advance();
  }
  void take(Result result) override;
  /// Acts on the answers so far and on the time. If a callback throws meanwhile, the task is cancelled.
  void advance();
  /// When advance() is next due, if no answer comes first.
  Instant deadline() const { return dispatch_->ended() ? Instant::max() : dispatch_->deadline(); }
  /// The lost sites without which the task cannot succeed. One that only waits for an upgrade does not count as lost.
  std::vector<std::string> held_up_by();

  bool done() override;
  Outcome& wait() override;
  void cancel() override;

  void offer(const std::string& site, const Payload& data) override { post(site, data, nullptr); }
  void offer_to_first(std::vector<std::string> sites, const Payload& data, std::size_t places) override;
  void withdraw(const std::string& site) override;
  void spare(const std::string& site) override;
  bool withdraw_unless_fetched(const std::string& site) override;
  bool is_open(const std::string& site) override;
  bool lost(const std::string& site) override;

 private:
  void post(const std::string& site, const Payload& data, const std::shared_ptr<std::size_t>& places);
  void announce_end();

  OpenAttempt& attempt_;
  const Pump pump_;
  Task task_;
  const TaskInfo info_;
  AssignmentMaker maker_;
  std::unique_ptr<Dispatch> dispatch_;
  /// The open ones, by site.
  std::map<std::string, std::uint64_t> assignments_;
  bool advancing_ = false;
  bool announced_ = false;
};

}  // namespace muster
