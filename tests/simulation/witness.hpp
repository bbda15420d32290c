#pragma once

#include <map>
#include <set>
#include <string>

#include "server/jobs/job_archive.hpp"

namespace muster::test {

/// Remembers what a world's server and sites have promised, and holds them to it. It survives every crash, and shares
/// no logic with what it checks.
class Witness {
 public:
  /// Which attempt a task came from. Attempts are numbered afresh when an unfinished one is lost with its server.
  struct Origin {
    int server_start = 0;
    int round = 0;
    int attempt = 0;
    auto operator<=>(const Origin&) const = default;
  };

  /// The first promise that was broken. Empty if none was.
  const std::string& broken() const { return broken_; }
  void require(bool holds, const std::string& otherwise);
  /// A digest of all that it has seen, in order.
  std::uint64_t trace() const { return trace_; }
  int server_start() const { return server_start_; }

  /// A server has opened the store. Nothing acknowledged may be missing, and all that is kept must be whole.
  void server_started(const JobArchive& archive);
  void attempt_began();
  /// The broker has taken an answer to a task of this origin.
  void received(const Origin& origin);
  /// The round has let a good result in. `made_for` is the round that the site's executor worked on.
  void admitted(const std::string& site, const TaskInfo& task, std::int64_t made_for);
  /// The server has acknowledged an attempt, and `last` is now its last checkpoint.
  void recorded(const proto::RoundRecord& attempt, const proto::Checkpoint& last);

  /// A noised result, with a number that is new for each draw of noise, has left a site.
  void released(const std::string& site, std::int64_t draw) { releases_[site].insert(draw); }
  /// A site has started, and this is its ledger.json, or nothing if it has none.
  void site_started(const std::string& site, const std::string& ledger);

 private:
  void note(std::int64_t event) { trace_ = (trace_ * 1'000'003) + static_cast<std::uint64_t>(event); }
  void count_admitted();

  std::string broken_;
  std::uint64_t trace_ = 0;
  int server_start_ = 0;
  std::int64_t committed_ = 0;
  std::string committed_model_;
  std::size_t attempts_ = 0;
  std::set<Origin> failed_;
  /// Results, by site and by the round that they were made for: those of the open attempt, and those that count.
  std::vector<std::pair<std::string, int>> admitted_;
  std::set<std::pair<std::string, int>> counted_;
  std::map<std::string, std::set<std::int64_t>> releases_;
};

}  // namespace muster::test
