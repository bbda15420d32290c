#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "leaks/recorded_run.hpp"

namespace muster::test {

/// Writes the tables that draw_study() names. Their ids, their groups, their first row and the only value of one column
/// are markers.
void write_marked_tables(const std::filesystem::path& folder);

/// Holds what a site has sent against its policy, which it reads from the site.yml by itself. For one study.
class LeakFinder {
 public:
  /// Counts of what it has seen in all studies, which show whether the test has met the cases that it is for.
  using Sightings = std::map<std::string, int>;

  explicit LeakFinder(Sightings& sightings) : sightings_(sightings) {}

  /// Returns a sentence for each leak.
  std::set<std::string> examine(const RecordedRun::Ended& ended, const std::string& site, const Json& policy,
                                const std::filesystem::path& workspace);

 private:
  void leak(const std::string& sentence) { found_.insert(sentence); }
  void find_markers(const Received& result, bool boosts);
  void find_single_row(double value, const char* where);
  void check_noise(const Received& result, const JobSpec& job, const std::string& site);
  bool budgets_records() const;
  void check_records(const Received& result, const JobSpec& job, const std::string& site);
  void check_boosted_sum(const Received& result, const RecordedRun::Ended& ended);
  void check_masks(const Received& result, const RecordedRun::Ended& ended, const std::string& site);
  void check_rows(const Received& result, const JobSpec& job, const std::string& site);
  void check_analysis(const Received& result, const JobSpec& job);
  void check_scorecard(const Received& result);
  void check_sharing(const Received& result);
  void check_reports(const proto::Report& reports);
  void check_books(const std::string& site, const std::filesystem::path& workspace);
  bool imposes(const char* type) const;

  struct History {
    /// A trainer has answered there, so its saved state can hold what it made of the data.
    bool has_trained = false;
    std::size_t results = 0;
    /// The releases with noise, by job and number, and those of them that must be charged to the dataset.
    std::set<std::pair<std::string, std::uint64_t>> noised;
    std::set<std::pair<std::string, std::uint64_t>> of_dataset;
  };

  Sightings& sightings_;
  std::map<std::string, History> histories_;
  Json policy_;
  std::set<std::string> found_;
};

}  // namespace muster::test
