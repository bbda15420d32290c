#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>

#include <muster/controller.hpp>

#include "core/base/clock.hpp"

namespace muster {

/// How one task reaches its sites. A site has at most one open offer of it.
class Offers {
 public:
  virtual ~Offers() = default;

  virtual void offer(const std::string& site, const Payload& data) = 0;
  /// Of these offers, only the first `places` to be fetched stay open.
  virtual void offer_to_first(std::vector<std::string> sites, const Payload& data, std::size_t places) = 0;
  virtual void withdraw(const std::string& site) = 0;
  /// The task has failed through no fault of the site's, which may finish it, since a retry will ask for the same.
  virtual void spare(const std::string& site) { withdraw(site); }
  /// Returns whether it did.
  virtual bool withdraw_unless_fetched(const std::string& site) = 0;
  /// Whether the site's answer can still come.
  virtual bool is_open(const std::string& site) = 0;
  virtual bool lost(const std::string& site) = 0;
};

/// Decides whom a task goes to, and when it has ended. It has no clock, thread or socket: the caller brings the
/// results and the time. Nothing is offered until the first advance().
class Dispatch {
 public:
  /// `label` names the task in reasons.
  struct Start {
    Offers& offers;
    std::string label;
    Payload data;
    Instant now;
  };
  static std::unique_ptr<Dispatch> broadcast(Start start, BroadcastOptions options);
  static std::unique_ptr<Dispatch> send(Start start, SendOptions options);
  static std::unique_ptr<Dispatch> relay(Start start, RelayOptions options);
  virtual ~Dispatch() = default;

  /// Takes the answer to an open offer.
  void take(Result result);
  /// Acts on the results so far and on the time.
  void advance(Instant now);
  void cancel();
  /// When advance() is next due, if no result comes first.
  Instant deadline() const { return std::min(timeout_, timer); }
  /// The awaited sites that are `gone`, if the task cannot succeed without them. Empty if it can.
  std::vector<std::string> held_up_by(const std::function<bool(const std::string& site)>& gone) const;
  bool ended() const { return ended_; }
  Outcome& outcome() { return outcome_; }

 protected:
  Dispatch(Start start, std::optional<Duration> timeout);
  virtual void step(Instant now) = 0;
  /// Sees a good result before the outcome keeps it.
  virtual void accepted(const Result& /*result*/) {}
  virtual bool keeps_order() const { return false; }

  /// How many of the awaited sites must still answer.
  virtual std::size_t still_needed() const { return 1; }

  /// How many results a task needs that wants so many of the `asked` sites. Those that sit it out leave the count.
  std::size_t quorum(std::size_t wanted, std::size_t asked) const;

  void offer(const std::string& site);
  void offer_to_first(const std::vector<std::string>& sites, std::size_t places);
  /// Stops awaiting the sites that did not get a place.
  void forget_closed();
  /// Gives up on a site that has been withdrawn from, or never asked.
  void pass_over(const std::string& site);
  void end(Ending ending);
  static Instant after(Instant now, std::optional<Duration> wait) { return wait ? now + *wait : Instant::max(); }

  Offers& offers;
  Payload data;
  std::set<std::string> awaited;
  Instant timer = Instant::max();

 private:
  std::string explain() const;

  std::string label_;
  Instant timeout_;
  bool ended_ = false;
  Outcome outcome_;
};

/// As in: site-2 failed task "train" in round 1 (execution_exception): out of memory.
std::string describe_failure(const Result& result, const std::string& label);

}  // namespace muster
