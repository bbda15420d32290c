#include "server/jobs/loaded_job.hpp"

#include <fmt/format.h>

#include "core/plugins/crash_report.hpp"
#include "core/plugins/job_plugins.hpp"
#include "wire/job_files.hpp"

namespace muster {

proto::Bundle bundle_of(const proto::JobRecord& record) {
  proto::Bundle bundle;
  if (!bundle.ParseFromString(record.bundle()))
    throw Error(fmt::format("the stored bundle of job {} is damaged", record.id()));
  return bundle;
}

LoadedJob::LoadedJob(const OpenedBundle& bundle, const JobArchive& archive, const ServerConfig& config,
                     Purpose purpose) try
    : spec(load_job(archive.job_folder(), bundle.overrides)) {
  const Calling call(bundle.id, "", "the check of a job");
  refuse_secrets(spec.folder, bundle.files);
  const std::string objection = config.code.objection(code_in(bundle.files), "server.yml");
  const KeptBuilds kept = archive.kept_builds(purpose == Purpose::run || archive.has_kept_builds());
  config.code.load_plugins(catalog, objection.empty() ? plugins_of_job(spec.folder) : PluginFiles(), &kept);
  builds = builds_for(spec, "", catalog, config.code.imposed);
  try {
    check = check_job(spec, catalog, true);
  } catch (const UnknownType& error) {
    if (objection.empty()) throw;
    throw InputError(fmt::format("{}. The server has not loaded the job's plugins: {}", error.what(), objection));
  }
  if (check.server_runs_job_code && !objection.empty())
    throw InputError("the server itself must run the job's model or script, but " + objection +
                     ", and restart the server");
} catch (const InputError& error) {
  throw CannotLoadJob(error.what());
}

}  // namespace muster
