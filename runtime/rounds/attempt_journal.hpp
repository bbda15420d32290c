#pragma once

#include "rounds/job_state.hpp"
#include "rounds/timekeeper.hpp"

namespace muster {

/// Gathers the record of one attempt at a round, which becomes a line of rounds.jsonl. It decides nothing.
class AttemptJournal {
 public:
  explicit AttemptJournal(const Timekeeper& time) : time_(time) {}

  /// A site that must compete for the task is listed only if it answers.
  void offered(const std::string& site, const std::string& task, bool competes);
  /// The site has answered what it was last offered, or that offer is withdrawn.
  void offer_ended(const std::string& site);
  /// One that comes `late`, after its task has ended, counts for the round only once it is aggregated.
  void answered(const Result& result, bool late = false);
  void aggregated(const Result& result);
  /// The site's good result does not count after all.
  void fell_away(const std::string& site);
  /// Nor does one that is too old.
  void dropped(const std::string& site);
  void spent(const std::string& site, const proto::Spending& spending) { *sites_[site].mutable_privacy() = spending; }
  void warned(const std::string& site, const std::string& sentence);
  /// A task has met its quorum, and ended without the site's answer.
  void outrun(const std::string& site) { outrun_.insert(site); }
  const std::set<std::string>& outrun() const { return outrun_; }
  void count_refusal() { ++refused_; }
  /// What a result's form on the wire has spared.
  void count_saved_bytes(std::int64_t bytes) { saved_up_ += bytes; }

  void record(const std::string& group, const Metrics& metrics) { metrics_[group] = metrics; }
  void record_site(const std::string& site, const std::string& group, const Metrics& metrics, std::int64_t samples);
  void show(const std::string& text) { text_ += text; }
  void record_edge(proto::EdgeRecord rounds) { edges_[rounds.name()].Swap(&rounds); }
  /// What components say of each site, through Context::annotate.
  std::map<std::string, Metadata>& notes() { return notes_; }

  /// Adds all of it to `record`. `averaged` names the groups that hold means of the sites' values.
  void write(proto::RoundRecord& record, Traffic traffic, const std::set<std::string>& averaged);

 private:
  void count(const Result& result);

  const Timekeeper& time_;
  const Instant began_ = time_.now();
  std::map<std::string, proto::RoundRecord::Site> sites_;
  /// The task that each site was last offered, and when, until that offer ends.
  std::map<std::string, std::pair<std::string, Instant>> offers_;
  std::set<std::string> late_;
  std::set<std::string> outrun_;
  std::map<std::string, Metadata> notes_;
  std::map<std::string, proto::EdgeRecord> edges_;
  MetricGroups metrics_;
  std::string text_;
  std::int64_t saved_up_ = 0;
  std::uint64_t accepted_ = 0;
  std::uint64_t refused_ = 0;
};

}  // namespace muster
