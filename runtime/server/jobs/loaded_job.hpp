#pragma once

#include "core/job/job_check.hpp"
#include "core/plugins/code_policy.hpp"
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
  /// A job's own code is loaded only if `policy` allows it. If not, the job may still run, with its code at the
  /// sites alone. Throws CannotLoadJob.
  LoadedJob(const OpenedBundle& bundle, const std::filesystem::path& folder, const CodePolicy& policy);

  Catalog catalog;
  JobSpec spec;
  JobCheck check;
};

}  // namespace muster
