#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "broker/consent.hpp"
#include "core/base/clock.hpp"
#include "core/base/log.hpp"
#include "wire/kit.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// Certificates that speak for several sites, with those sites. Any other speaks for the site of its own name.
using Delegations = std::map<std::string, std::vector<std::string>>;

struct SiteStatus {
  std::string name;
  std::string org;
  std::string version;
  bool online = false;
  Duration silent_for{};
  std::vector<std::string> jobs;
  proto::Machine machine;
  bool is_edge = false;
  std::string via;
  /// The server that its last heartbeat reached.
  std::string server;
  /// The protocol version that it is being refused for, or 0.
  unsigned other_protocol = 0;
};

/// What to say of a party that speaks this other version, as in "needs an upgrade".
std::string describe_protocol(unsigned version);

/// Who is connected, which jobs each has been given, and the side messages that wait for it. An agent holds one
/// certificate, and speaks for one site, or in a simulation for many. Safe from any thread.
class Roster {
 public:
  /// `own` names the edge that keeps this roster, and is empty at a server. `on_arrival` is called, with no lock held,
  /// when an agent comes online, or its owner decides on a job.
  Roster(std::string own, Delegations delegations, Duration timeout, Log log, std::function<void()> on_arrival,
         ReadClock now = Clock::now);

  std::string agent_of(const std::string& site) const;
  std::vector<std::string> sites_of(const std::string& agent) const;

  /// Waits, for a part of the time-out, until there is something to tell the agent. Of two agents with one kit, the
  /// later has the site, and the earlier gets a Refusal.
  proto::HeartbeatReply heartbeat(const Identity& agent, const proto::Heartbeat& beat, const std::string& server,
                                  const std::stop_token& stop, const std::function<bool()>& has_other_news = {});
  /// Has each heartbeat that is waiting ask `has_other_news` again.
  void wake_heartbeats();
  /// Takes offline whoever has been silent for the time-out.
  void sweep();
  /// Takes an agent offline at once, as when it has been barred.
  void expel(const std::string& agent, std::string_view how);
  /// Offline, or unheard of for the time-out since the server started.
  bool lost(const std::string& site) const;
  /// Notes that the agent or edge has been refused for speaking this version. It is offline until it has been upgraded.
  void refuse_protocol(const std::string& agent, unsigned version);
  /// The agents and edges that are being refused for their protocol version.
  std::vector<std::string> with_other_protocol() const;
  /// A sentence, if the site is cut off by its own protocol version or that of an edge above it. Empty otherwise.
  std::string version_conflict(const std::string& site) const;
  /// The highest load of the site and of the edges above it. 0 for a site that is offline, which a round then treats as
  /// lost rather than as busy.
  double load(const std::string& site) const;
  /// Grows whenever someone comes or goes.
  std::uint64_t changes() const { return changes_; }
  std::vector<SiteStatus> sites() const;
  Duration uptime() const { return std::chrono::duration_cast<Duration>(now_() - started_); }
  /// Notes a site or an edge that connected before this process started.
  void remember(const std::string& name, Role role);
  /// The sites, or the edges, that have ever connected, in order of name.
  std::vector<std::string> ever_seen(Role role) const;
  /// The agents that are online, each with whether it has room for another job.
  std::map<std::string, bool> available() const;

  struct Places {
    bool online = false;
    /// How many more jobs the agent can take. One that has yet to be heard from takes one job.
    std::size_t free = 0;
    bool operator==(const Places&) const = default;
  };
  /// Of every agent that has connected, or has been given a job.
  std::map<std::string, Places> places() const;
  /// What the online agents and edges say is wrong with their machines, by name.
  std::map<std::string, std::string> troubles() const;
  /// Notes that an admin has disabled or enabled an agent or an edge.
  void set_disabled(const std::string& name, bool disabled);
  /// Whether the site is disabled, or an edge above it.
  bool disabled(const std::string& site) const;

  void assign(const std::string& agent, const std::string& job);
  bool assigned(const std::string& agent, const std::string& job) const;
  void release(const std::string& agent, const std::string& job);
  /// Takes the job from every agent.
  void release(const std::string& job);

  /// The jobs that are not over, oldest first, for the sites whose owners approve each job.
  void offer(std::vector<proto::Offer> offers);
  /// As those sites have last said, whether they are online now or not.
  Consent consent_to(const std::string& job) const;

  void post(const std::string& agent, proto::SideMessage message);
  /// Posts to every online agent of the message's job, and returns the answers that come in time, by site.
  std::map<std::string, proto::Report::Answer> ask(proto::SideMessage message, Duration timeout,
                                                   const std::stop_token& stop);
  void take_answers(const std::string& agent, const proto::Report& report);

  // Edges. An agent below one is in the roster as if it had dialled here, and that edge carries its traffic.

  /// Whether this very certificate has been introduced.
  bool knows(const Identity& holder) const;
  void introduce(const Identity& holder, const std::string& certificate);
  std::optional<Identity> identity_of(const std::string& agent) const;
  /// Notes the edge that an agent dials, which need not be connected.
  void place(const std::string& agent, const std::string& via);
  /// The edge that dials here, on the way to the agent. Empty if the agent itself does.
  std::string carrier_of(const std::string& agent) const;
  std::vector<std::string> carried_by(const std::string& edge) const;
  /// The edge below this place that the site dials, or with none the site.
  std::string participant_of(const std::string& site) const;
  /// Notes what an edge says of an agent below it, which sends no heartbeat here.
  void hear_of(const proto::Presence& presence);
  void has_heard_all_below(const std::string& edge);
  /// Has every edge's orders sent again.
  void renew_orders();

  // At an edge.
  void follow(const proto::Orders& orders);
  void pass_down(const proto::SideMessage& message);
  std::vector<proto::Presence> presence() const;

 private:
  struct Agent {
    Identity identity;
    std::string certificate;
    std::string server;
    /// Of an edge: the version of its orders, and whether it has said who is below it.
    std::uint64_t orders = 0;
    bool heard_all_below = false;
    std::string version;
    proto::Machine machine;
    std::size_t max_jobs = 0;
    bool online = false;
    unsigned other_protocol = 0;
    std::uint64_t instance = 0;
    /// The agent that this one took over from, which may still be running.
    std::uint64_t superseded = 0;
    std::optional<Instant> heard;
    std::vector<std::string> jobs;
    std::deque<proto::SideMessage> mail;
    std::condition_variable_any news;
  };
  struct Question {
    std::set<std::string> awaited;
    std::map<std::string, proto::Report::Answer> answers;
  };

  void set_online(const std::string& name, Agent& agent, bool online, std::string_view how);
  /// The version that it is being refused for, or 0 if it is not, or has stopped trying.
  unsigned other_protocol_of(const Agent& agent) const;
  /// These two return whether there is news of the owner's decisions.
  bool note_state(const std::string& name, const std::string& version, const proto::Machine& machine,
                  std::size_t max_jobs);
  bool note_decisions(const std::string& site, const proto::Machine& before, const proto::Machine& now);
  std::vector<proto::Offer> offers_for(const std::string& site) const;
  void deliver(const std::string& agent, proto::SideMessage message);
  void drop_job(const std::string& agent, const std::string& job);
  /// Wakes the heartbeat that tells of the agent's jobs.
  void announce_jobs(const std::string& agent);
  /// The edges between the agent and here, the agent's own first.
  std::vector<std::string> path_to(const std::string& agent) const;
  std::string carrier(const std::string& agent) const;
  proto::Orders orders_for(const std::string& edge) const;

  const std::string own_;

  const Delegations delegations_;
  std::map<std::string, std::string> agent_of_;
  const Duration timeout_;
  const ReadClock now_;
  const Instant started_ = now_();
  Log log_;
  std::function<void()> on_arrival_;
  std::atomic<std::uint64_t> changes_ = 0;

  mutable std::mutex mutex_;
  std::map<std::string, Agent> agents_;
  std::map<std::string, std::string> via_;
  std::map<std::string, Role> remembered_;
  std::set<std::string> disabled_;
  std::vector<proto::Offer> offers_;
  std::set<std::string> asking_first_;
  std::map<std::uint64_t, Question> questions_;
  std::condition_variable_any answered_;
  std::uint64_t next_message_;
};

}  // namespace muster
