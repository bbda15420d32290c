#include "server/jobs/own_handlers.hpp"

#include "core/job/component_host.hpp"

namespace muster {
namespace {

struct OwnHandlers {
  OwnHandlers(const ServerConfig& config, const std::filesystem::path& workspace) {
    const KeptBuilds kept(workspace / "plugins");
    config.code.load_plugins(catalog, {}, &kept);
    config.add_handlers(setup.components, entries);
  }

  Catalog catalog;
  Setting entries;
  HostSetup setup;
};

}  // namespace

void check_own_components(const ServerConfig& config, const std::filesystem::path& workspace) {
  OwnHandlers own(config, workspace);
  config.code.own_options.check(own.catalog);
  const ComponentHost built(own.setup, own.catalog);
}

void tell_of_refused_job(const ServerConfig& config, const std::filesystem::path& workspace, JobInfo job,
                         const std::string& reason, const Log& log) {
  if (config.handlers.items.empty()) return;
  try {
    OwnHandlers own(config, workspace);
    own.setup.job = std::move(job);
    own.setup.log = log;
    announce_refusal(own.setup, own.catalog, reason);
  } catch (const Error& error) {
    log.error("the server's handlers cannot be told that it has refused a job: {}", error.what());
  }
}

}  // namespace muster
