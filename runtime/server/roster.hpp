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

#include "core/clock.hpp"
#include "core/log.hpp"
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
};

/// Who is connected, which jobs each has been given, and the side messages that wait for it. A speaker is the holder
/// of a certificate: an agent, which speaks for one site or for many. Safe from any thread.
class Roster {
 public:
  /// `on_arrival` is called, with no lock held, when a speaker comes online.
  Roster(Delegations delegations, Duration timeout, Log log, std::function<void()> on_arrival);

  std::string speaker_of(const std::string& site) const;
  std::vector<std::string> sites_of(const std::string& speaker) const;

  /// Waits, for a part of the time-out, until there is something to tell the speaker. Of two agents with one kit, the
  /// later has the site, and the earlier gets a Refusal.
  proto::HeartbeatReply heartbeat(const Identity& speaker, const proto::Heartbeat& beat, const std::stop_token& stop);
  /// Takes offline whoever has been silent for the time-out.
  void sweep();
  /// Takes a speaker offline at once, as when it has been barred.
  void expel(const std::string& speaker, std::string_view how);
  /// Offline, or unheard of for the time-out since the server started.
  bool lost(const std::string& site) const;
  /// 0 for a site that is offline, which a round then treats as lost rather than as busy.
  double load(const std::string& site) const;
  /// Grows whenever someone comes or goes.
  std::uint64_t changes() const { return changes_; }
  std::vector<SiteStatus> sites() const;
  /// The speakers that are online, each with whether it has room for another job.
  std::map<std::string, bool> available() const;

  void assign(const std::string& speaker, const std::string& job);
  bool assigned(const std::string& speaker, const std::string& job) const;
  void release(const std::string& speaker, const std::string& job);
  /// From every speaker.
  void release(const std::string& job);

  void post(const std::string& speaker, proto::SideMessage message);
  /// Posts to every online speaker of the message's job, and returns the answers that come in time, by site.
  std::map<std::string, proto::Report::Answer> ask(proto::SideMessage message, Duration timeout,
                                                   const std::stop_token& stop);
  void take_answers(const std::string& speaker, const proto::Report& report);

 private:
  struct Speaker {
    std::string org;
    std::string version;
    proto::Machine machine;
    std::size_t max_jobs = 0;
    bool online = false;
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

  void set_online(const std::string& name, Speaker& speaker, bool online, std::string_view how);
  static void deliver(Speaker& speaker, const proto::SideMessage& message);
  static void drop_job(Speaker& speaker, const std::string& job);

  const Delegations delegations_;
  std::map<std::string, std::string> speaker_of_;
  const Duration timeout_;
  const Instant started_ = Clock::now();
  Log log_;
  std::function<void()> on_arrival_;
  std::atomic<std::uint64_t> changes_ = 0;

  mutable std::mutex mutex_;
  std::map<std::string, Speaker> speakers_;
  std::map<std::uint64_t, Question> questions_;
  std::condition_variable_any answered_;
  std::uint64_t next_message_;
};

}  // namespace muster
