#pragma once

#include "core/job/task_context.hpp"
#include "site/release/result_release.hpp"
#include "site/site_config.hpp"

namespace muster {

/// Throws PolicyRefusal unless site.yml has each dataset that the job's tasks read at this site, and the files of their
/// splits are there. The job can then go on without the site, rather than fail with it.
void require_datasets(const JobSpec& job, const std::string& site, const SiteConfig& config, Catalog& catalog,
                      const Log& log);

/// Whether the job lists the site as external, or would have it train on a dataset that has only `test` or `val`.
bool is_external(const JobSpec& job, const std::string& site, const SiteConfig& config, Catalog& catalog);

/// Reads the columns of the job's subgroups, so that a fault in one shows long before the model is scored.
void try_subgroups(const JobSpec& job, const std::string& site, Catalog& catalog, Context& context);

/// Watches one site's datasets for one job. It finds a fault in them at the first task, rather than in the round that
/// first reads a split. And it keeps a digest of each split, in jobs/ID/splits/SITE.json, to tell when its rows change.
class DatasetWatch {
 public:
  /// A simulated site keeps no digests, since its workspace ends with its job.
  DatasetWatch(const ReleaseSetup& setup, const ComponentHost& host, const std::string& job, std::string site,
               bool simulated);

  /// Throws what a task would that read the job's splits, or ChangedByUpgrade. It does nothing once it has passed.
  void check(TaskContext& context);
  DataNews news(TaskContext& context);

 private:
  std::filesystem::path file_of(const std::string& job) const { return jobs_ / job / "splits" / (site_ + ".json"); }
  void load();
  void refuse_if_upgrade_changes(const std::string& dataset, const Metadata& entry, bool in_batches) const;

  const JobSpec& spec_;
  const ComponentHost& host_;
  const std::filesystem::path jobs_;
  /// The job, and then those that it goes on from.
  std::vector<std::string> line_;
  const std::string site_;
  const bool simulated_;
  bool checked_ = false;

  /// By dataset, and then by split.
  std::map<std::string, std::map<std::string, std::string>> digests_;
  DataNews news_;
};

}  // namespace muster
