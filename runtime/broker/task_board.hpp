#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "broker/posted_task.hpp"

namespace muster {

/// The longest name of a version of a site's state.
inline constexpr std::size_t max_state_name = 64;

/// One task, offered to one site.
struct Assignment {
  std::uint64_t id = 0;
  std::string site;
  std::string agent;
  std::shared_ptr<const PostedTask> task;
  /// For a task that goes to the first few sites to ask: how many places are left. Its assignments share this number,
  /// and those that are not fetched when it reaches 0 are removed.
  std::shared_ptr<std::size_t> places;
  /// The versions of the site's state, and whether it must run the task afresh. proto::Task explains each.
  std::string state;
  std::string committed_state;
  std::vector<std::string> kept_states;
  bool rerun = false;
  /// At an edge, the assignment above that this one relays. 0 for the edge's own.
  std::uint64_t origin = 0;

  bool fetched = false;
  /// Its task has ended, and collects late results.
  bool late = false;
  double progress = 0;
  /// How many workers have been killed while at it.
  int kills = 0;
};

struct Objection {
  /// A word to count it under, and a sentence. Both are empty if there is no objection.
  std::string kind;
  std::string text;
};

/// What each site has been asked to do, and whether an answer counts. It has no clock, thread or socket.
/// An assignment is answered at most once, and an agent gets the same one again until it is answered or withdrawn.
class TaskBoard {
 public:
  /// Ids count up from `first_id`, which must be far from those of earlier boards of the job.
  explicit TaskBoard(std::uint64_t first_id) : next_id_(first_id) {}

  std::uint64_t post(Assignment assignment);
  bool has_work(const std::string& agent) const;
  /// The agent's oldest assignment, now marked as fetched. Null if it has none.
  const Assignment* fetch(const std::string& agent);

  /// Marks an open assignment as fetched.
  const Assignment& hand_over(std::uint64_t id);

  /// How many assignments have been removed since the last call because others took their task's places.
  std::size_t take_turned_away() { return std::exchange(turned_away_, 0); }

  /// Why a result cannot count.
  Objection objection(const std::string& agent, const proto::Result& result) const;
  /// Removes an assignment that has its answer.
  Assignment answer(std::uint64_t id);
  /// An assignment that collects late results stays open if it is fetched, but only one for each site.
  /// Returns the assignment if a site is at work on it in vain, and should be told to stop.
  std::optional<Assignment> withdraw(std::uint64_t id);

  /// Removes an open assignment, even one that collects late results.
  Assignment remove(std::uint64_t id);

  /// Null unless it is open.
  Assignment* find(std::uint64_t id);
  std::vector<std::uint64_t> open_for(const std::string& agent) const;
  /// Of one site. In a simulation, an agent has thousands.
  std::vector<std::uint64_t> open_at(const std::string& site) const;
  const std::map<std::uint64_t, Assignment>& open() const { return open_; }

 private:
  std::uint64_t next_id_;
  std::size_t turned_away_ = 0;
  std::map<std::uint64_t, Assignment> open_;
  std::map<std::string, std::set<std::uint64_t>> queues_;
  std::set<std::pair<std::string, std::uint64_t>> by_site_;
  /// Each agent's latest answers, to tell a repeat from a stale result.
  std::map<std::string, std::deque<std::uint64_t>> answered_;
};

}  // namespace muster
