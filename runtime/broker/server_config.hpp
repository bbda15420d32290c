#pragma once

#include <chrono>
#include <filesystem>

#include "core/job/job_spec.hpp"
#include "core/plugins/code_policy.hpp"
#include "wire/https_server.hpp"

namespace muster {

/// A result can have `ratio` times its task's bytes, and 16 MiB more if it must be a model like the task's, or else
/// `extra_mb` more.
struct ResultLimit {
  double ratio = 4;
  std::size_t extra_mb = 1024;
};

/// server.yml, or edge.yml, which has fewer keys.
struct ServerConfig {
  std::size_t max_jobs = 4;
  ConnectionLimits connections;
  ResultLimit results;
  Duration site_timeout = std::chrono::seconds(30);
  Duration lease = std::chrono::seconds(10);
  /// Where Prometheus and health checks are served, if anywhere.
  std::optional<Endpoint> metrics_listen;
  LogFormat log_format = LogFormat::text;
  /// Whether jobs wait for a fault to pass. In a simulation, somebody is waiting for them instead.
  bool patient = true;
  /// For a job that sets none. With the next wait, it bears a fault of half a minute.
  Duration retry_delay() const { return patient ? std::chrono::seconds(10) : Duration(); }
  CodePolicy code;
  Resources resources;
  /// Whether what a job's components log, such as a script's output, also goes to stderr where the server is quiet.
  bool shows_components = false;
  /// The entries of `handlers`, which hear of every job. Building one writes into it, so take a copy.
  Setting handlers;
  std::filesystem::path folder;

  /// Adds those to a job's server components. `copy` gets what they point into.
  void add_handlers(SideSpec& side, Setting& copy) const;

  /// Throws InputError, with file and line.
  static ServerConfig load(const std::filesystem::path& file, Role role = Role::server);
  /// From a reader of that file, or from one that is describing.
  static ServerConfig read(OptionReader& reader, const std::filesystem::path& file, Role role);
};

}  // namespace muster
