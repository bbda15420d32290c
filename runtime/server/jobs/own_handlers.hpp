#pragma once

// The `handlers` of server.yml, apart from any job's run.

#include "broker/server_config.hpp"
#include "core/base/log.hpp"

namespace muster {

/// Loads the server's plugins and builds its handlers, since a fault is better found at its start than by a job. Copies
/// of the plugins go into `workspace`. Throws InputError.
void check_own_components(const ServerConfig& config, const std::filesystem::path& workspace);
/// Tells the handlers that the server has refused a submission. It only logs what goes wrong.
void tell_of_refused_job(const ServerConfig& config, const std::filesystem::path& workspace, JobInfo job,
                         const std::string& reason, const Log& log);

}  // namespace muster
