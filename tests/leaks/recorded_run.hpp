#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "leaks/drawn_study.hpp"
#include "rounds/round_host.hpp"
#include "site/site_config.hpp"

namespace muster::test {

/// One result, as the server received it.
struct Received {
  proto::Task task;
  /// The task's data, as the site decoded it.
  Payload given;
  proto::Result message;
  /// Its tensors are decompressed, unless they are masked.
  Payload payload;

  bool ok() const { return message.status() == static_cast<std::uint32_t>(Status::ok); }
};

/// All that the server got from one site in one stage.
struct Recording {
  std::vector<Received> results;
  proto::Report reports;
};

/// Runs a study's stages on the real round loop, broker and task pipelines, in one thread with no socket between them.
class RecordedRun {
 public:
  /// `job_folder` gets the job.yml, and `scratch` the sites' workspaces. The kits are by site.
  RecordedRun(const Json& job, std::filesystem::path job_folder, std::filesystem::path scratch,
              const std::map<std::string, Kit>& kits, Catalog& catalog);

  struct Ended {
    /// Nothing if the job has failed its check.
    std::optional<JobSpec> job;
    std::string id;
    bool completed = false;
    std::map<std::string, Recording> by_site;
  };
  Ended run(const Stage& stage);

  std::filesystem::path workspace(const std::string& site) const { return scratch_ / site; }

 private:
  /// As a site's agent does, it starts a clone from a copy of its origin's state.
  void begin_job(const Stage& stage);

  const std::filesystem::path job_folder_;
  const std::filesystem::path scratch_;
  const std::map<std::string, Kit>& kits_;
  Catalog& catalog_;
  /// The current job, and then those that it goes on from.
  std::vector<std::string> jobs_;
  JobProgress progress_;
  bool has_model_ = false;
};

}  // namespace muster::test
