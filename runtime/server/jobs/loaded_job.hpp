#pragma once

#include "broker/server_config.hpp"
#include "core/job/job_check.hpp"
#include "core/plugins/code_policy.hpp"
#include "server/jobs/job_archive.hpp"
#include "store/records.pb.h"
#include "wire/bundle.hpp"

namespace muster {

proto::Bundle bundle_of(const proto::JobRecord& record);

/// The job fails its check at this server. For a stored job, the server has changed since it was submitted.
class CannotLoadJob : public InputError {
 public:
  using InputError::InputError;
};

/// A submitted job, read from its unpacked folder and checked, with the types that it may use at this server.
struct LoadedJob {
  enum class Purpose { check, run };

  /// A job's own code is loaded only if the server's policy allows it. If not, the job may still run, with its code at
  /// the sites alone. One that is loaded to run keeps the server's plugins as they are now. Throws CannotLoadJob.
  LoadedJob(const OpenedBundle& bundle, const JobArchive& archive, const ServerConfig& config, Purpose purpose);

  Catalog catalog;
  JobSpec spec;
  JobCheck check;
  /// The plugins that the server runs it with.
  std::vector<proto::PluginBuild> builds;
};

}  // namespace muster
