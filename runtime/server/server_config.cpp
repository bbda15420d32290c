#include "server/server_config.hpp"

namespace muster {

ServerConfig ServerConfig::load(const std::filesystem::path& file) {
  Setting root = load_yaml(file);
  OptionSource source{.folder = std::filesystem::absolute(file).parent_path()};
  OptionReader reader(root, "a server", source);
  ServerConfig config;
  config.stall_timeout =
      reader.get("stall_timeout", config.stall_timeout, "how long a transfer may make no progress", at_least(100));
  config.max_jobs = reader.get("max_jobs", config.max_jobs, "how many jobs run at once", at_least(1));
  config.site_timeout =
      reader.get("site_timeout", config.site_timeout, "how long a site may be silent before it is lost", at_least(100));
  config.code = CodePolicy::read(reader, reader.section("policy", "what jobs may do here"));
  reader.finish();
  return config;
}

}  // namespace muster
