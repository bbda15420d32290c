#pragma once

// What has left a site, added up from its audit records.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "terminal/json_output.hpp"

namespace muster::cli {

/// What one record says has left.
struct Departure {
  /// Nothing for a record of anything else, such as a job's arrival.
  static std::optional<Departure> of(const Json& record);

  /// As in "an update, masked".
  std::string what;
  /// Empty if it was made from none, or the record does not say.
  std::string datasets;
  std::int64_t bytes = 0;
};

/// All departures of one kind, from the same datasets, in one job.
struct OutflowTotal {
  std::string what;
  std::string datasets;
  std::int64_t times = 0;
  std::int64_t bytes = 0;
  /// The most that one of them came from. 0 if they were not counted.
  std::int64_t rows = 0;
  std::string first;
  std::string last;
};

struct JobOutflow {
  std::string id;
  /// Empty if the site refused the job before it had read it, and in records of release 1.
  std::string name;
  std::string submitter;
  std::string org;
  /// The job whose model it starts from, if any.
  std::string parent;
  /// When the site first heard of it.
  std::string since;
  /// Why the site has refused the job or left it, if it has, and when.
  std::string ended_because;
  std::string ended_at;
  /// Each approval and rejection, in a sentence.
  std::vector<std::string> decisions;
  std::vector<OutflowTotal> totals;
  /// What it has cost one record, in sentences. Empty if it has had no such noise.
  std::string record_privacy;
};

class Outflow {
 public:
  /// Takes the records oldest first. Returns the record's job, or null if it has none.
  const JobOutflow* add(const Json& record);
  /// In the order of their arrival.
  const std::vector<JobOutflow>& jobs() const { return jobs_; }

 private:
  std::vector<JobOutflow> jobs_;
  std::map<std::string, std::size_t> places_;
};

}  // namespace muster::cli
