#pragma once

#include <map>
#include <memory>

#include "rounds/open_round.hpp"

namespace muster {

/// One task of a round: it filters, encodes and posts what its dispatch offers, and calls the controller back.
class OpenRound::RunningTask final : public OpenTask, public Offers {
 public:
  RunningTask(OpenRound& round, Task task, TaskInfo info)
      : round_(round), task_(std::move(task)), info_(std::move(info)) {}

  template <class Options>
  void begin(Options options, std::unique_ptr<Dispatch> (*make)(Dispatch::Start, Options)) {
    if constexpr (std::is_same_v<Options, BroadcastOptions>)
      needs_all_ = !options.first_come && options.min_responses.value_or(options.sites.size()) >= options.sites.size();
    dispatch_ = make({*this, describe(info_), std::move(task_.data), Clock::now()}, std::move(options));
    advance();
  }
  void take(Result result);
  void advance();
  Instant deadline() const { return dispatch_->ended() ? Instant::max() : dispatch_->deadline(); }

  std::vector<std::string> held_up_by() {
    return dispatch_->held_up_by(
        [this](const std::string& site) { return lost(site) && round_.host_.roster.version_conflict(site).empty(); });
  }

  bool done() override;
  Outcome& wait() override;
  void cancel() override;

  void offer(const std::string& site, const Payload& data) override { post(site, data, nullptr); }
  void offer_to_first(std::vector<std::string> sites, const Payload& data, std::size_t places) override;
  void withdraw(const std::string& site) override;
  bool withdraw_unless_fetched(const std::string& site) override;
  bool is_open(const std::string& site) override;
  bool lost(const std::string& site) override;

 private:
  std::shared_ptr<const PostedTask> prepare(const std::string& site, const Payload& data);
  void post(const std::string& site, const Payload& data, const std::shared_ptr<std::size_t>& places);
  /// Tells edges what to do with the results.
  void instruct_edges(proto::Task& message) const;
  void announce_end();

  OpenRound& round_;
  Task task_;
  TaskInfo info_;
  std::unique_ptr<Dispatch> dispatch_;
  std::map<std::string, std::uint64_t> assignments_;
  /// Encodings made during this advance(), by the filters that they went through and whose model they have.
  std::map<std::pair<std::vector<Filter*>, std::string>, std::shared_ptr<const PostedTask>> shared_;
  bool needs_all_ = false;

  bool advancing_ = false;
  bool announced_ = false;
};

}  // namespace muster
