#pragma once

#include <set>

#include "core/job/task_context.hpp"
#include "site/site_config.hpp"
#include "steward/record_cost.hpp"
#include "terminal/table.hpp"
#include "wire/kit.hpp"

namespace muster::cli {

/// The site's components as a job would have them, with nothing connected to the server.
class Rehearsal {
 public:
  Rehearsal(const Kit& kit, const SiteConfig& config, const std::optional<JobSpec>& job, Catalog& catalog);

  std::set<std::string> datasets() const;

  /// Reads every sample, and returns the table of class counts. Adds what it has found in each file that is a table.
  std::vector<Row> read(const std::string& name, std::vector<const TableSummary*>& summaries);

  /// Holds the rows of each split that the job reads against the site's floor. Throws Error if the site would sit out a
  /// task that is no evaluation.
  std::string check_floor(std::size_t floor) const;

  RecordCost record_cost() { return {job_->terms, run_, context_}; }

  /// Has each executor look for what it needs on this machine. Empty if none has anything to look for.
  std::vector<std::string> check_executors();

  /// For an executor that works in batches, a task that is aborted from the start is a trial of one batch.
  std::string try_tasks();

 private:
  /// Runs each task that names its columns, and returns the controllers of those.
  std::vector<std::string> try_column_tasks();

  bool works_in_batches(const ComponentEntry& executor) const;

  bool is_read_in_batches(const std::string& dataset) const;

  bool is_counted(const ComponentEntry& executor) const;

  struct Read {
    std::string task;
    std::string split;
    bool evaluates = false;
    auto operator<=>(const Read&) const = default;
  };

  /// Each task with a split that it reads. A controller that declares nothing is taken to train.
  std::set<Read> reads() const;

  std::string site_;
  const std::optional<JobSpec>& job_;
  Catalog& catalog_;
  bool is_external_;
  DurableState state_;
  ComponentHost run_;
  TaskContext context_;
  Payload model_;
  /// By dataset and split.
  std::map<std::pair<std::string, std::string>, std::size_t> sizes_;
};

}  // namespace muster::cli
