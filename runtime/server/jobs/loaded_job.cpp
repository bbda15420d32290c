#include "server/jobs/loaded_job.hpp"

#include <fmt/format.h>

#include "wire/job_files.hpp"

namespace muster {

proto::Bundle bundle_of(const proto::JobRecord& record) {
  proto::Bundle bundle;
  if (!bundle.ParseFromString(record.bundle()))
    throw Error(fmt::format("the stored bundle of job {} is damaged", record.id()));
  return bundle;
}

LoadedJob::LoadedJob(const OpenedBundle& bundle, const std::filesystem::path& folder, const CodePolicy& policy) try
    : spec(load_job(folder, bundle.overrides)) {
  refuse_secrets(folder, bundle.files);
  policy.load_plugins(catalog);
  const std::string objection = policy.objection(code_in(bundle.files), "server.yml");
  if (objection.empty()) load_job_plugins(catalog, folder);
  try {
    check = check_job(spec, catalog, true);
  } catch (const UnknownType& error) {
    if (objection.empty()) throw;
    throw InputError(fmt::format("{}. The server has not loaded the job's plugins: {}", error.what(), objection));
  }
  if (check.model_runs_job_code && !objection.empty())
    throw InputError("the server must run the job's model to get its first weights, but " + objection);
} catch (const InputError& error) {
  throw CannotLoadJob(error.what());
}

}  // namespace muster
