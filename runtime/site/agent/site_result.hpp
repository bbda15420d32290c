#pragma once

#include "client/client.hpp"
#include "site/agent/agent.hpp"

namespace muster {

/// In a site's result folder: the options that the site's dataset was read with, under `dataset`.
inline constexpr const char* reading_file = "reading.yml";
inline constexpr int reading_format = 1;

enum class SharedState { fetched, pending, withheld };

/// Fetches a completed job's models as they were scored at the site, which is with its local layers, and writes them as
/// the new folder `to`. `workspace` is that of the site's agent. Throws what the client does.
SharedState fetch_site_result(Client& client, const std::string& job, const HostedSite& site,
                              const std::filesystem::path& workspace, const std::filesystem::path& to,
                              const std::stop_token& stop = {});

}  // namespace muster
