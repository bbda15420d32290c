#include "broker/server_config.hpp"

#include "core/job/resources.hpp"
#include "core/plugins/job_plugins.hpp"

namespace muster {
namespace {

void read_limits(Options& limits, ConnectionLimits& peer, ResultLimit& result) {
  peer.handshake =
      limits.get("handshake_timeout", peer.handshake, "the time to finish a handshake or headers", at_least(100));
  peer.handshakes = limits.get("handshakes", peer.handshakes,
                               "how many connections may be open that have shown no certificate yet", at_least(1));
  peer.connections =
      limits.get("connections", peer.connections, "how many connections each participant may have", at_least(4));
  peer.requests_per_second = limits.get("requests_per_second", peer.requests_per_second,
                                        "how many requests each participant may make in a second", at_least(1));
  result.ratio = limits.get("result_ratio", result.ratio, "how many times as large as its task a result may be",
                            {.min = 1, .max = 1e6});
  result.extra_mb = limits.get("result_extra_mb", result.extra_mb,
                               "the MiB that a result may have beyond result_ratio, unless it is a model",
                               {.min = 0, .max = 262'144});
}

std::optional<Endpoint> read_metrics_listen(Options& config) {
  const auto text =
      config.optional<std::string>("metrics_listen", "a port on loopback, or HOST:PORT, for /metrics and /health");
  if (!text) return std::nullopt;
  try {
    const Endpoint given = Endpoint::parse(text->find(':') == std::string::npos ? ":" + *text : *text);
    return Endpoint{given.host.empty() ? "127.0.0.1" : given.host, given.port};
  } catch (const InputError&) {
    config.reject("metrics_listen", fmt::format("\"metrics_listen\" must be a port or HOST:PORT, not \"{}\"", *text));
  }
}

}  // namespace

void ServerConfig::add_handlers(SideSpec& side, Setting& copy) const {
  copy = handlers;
  auto place = side.handlers.begin();
  for (Setting& entry : copy.items)
    place =
        std::next(side.handlers.insert(place, ComponentEntry::of(ComponentKind::handler, entry, {.folder = folder})));
}

ServerConfig ServerConfig::load(const std::filesystem::path& file, Role role) {
  Setting root = load_yaml(file);
  OptionSource source{.folder = std::filesystem::absolute(file).parent_path()};
  OptionReader reader(root, role == Role::edge ? "an edge" : "a server", source);
  return read(reader, file, role);
}

ServerConfig ServerConfig::read(OptionReader& reader, const std::filesystem::path& file, Role role) {
  const OptionSource& source = reader.source();
  ServerConfig config;
  config.connections.stall_timeout =
      reader.get("stall_timeout", default_stall_timeout, "how long a transfer may make no progress", at_least(100));
  config.site_timeout =
      reader.get("site_timeout", config.site_timeout, "how long a site may be silent before it is lost", at_least(100));
  config.log_format = read_log_format(reader);
  read_limits(reader.section("limits", "what a site, an edge or an admin may use"), config.connections, config.results);
  if (role == Role::server) {
    config.max_jobs =
        reader.get("max_jobs", config.max_jobs, "how many jobs run at once; the rest wait in the queue", at_least(1));
    config.lease = reader.get("lease", config.lease, "how long a cluster waits for a silent leader", at_least(500));
    config.metrics_listen = read_metrics_listen(reader);
    config.resources = read_resources(reader, source.folder);
    Options& policy = reader.section("policy", "what jobs may do here");
    config.code = CodePolicy::read(reader, policy, source.folder);
    config.resources.sandbox = read_sandbox(policy, file);
    config.code.sandboxed = config.resources.sandbox.has_value();
    const SideSpec own{
        .handlers = read_entries(reader, "handlers", ComponentKind::handler, "listen to the events of every job")};
    for (const ComponentEntry& entry : own.handlers) config.handlers.add(*entry.setting);
    config.code.imposed = types_in(own);
    config.folder = source.folder;
  }
  reader.finish();
  return config;
}

}  // namespace muster
