#pragma once

#include <filesystem>
#include <optional>

#include "site/site_policy.hpp"

namespace muster {

/// A file of this name in a job's folder of the workspace says that release 1 ran the job here.
inline constexpr const char* earlier_release_mark = "release-1";

/// Notes that the agent is in touch with its server, and has no trouble. A failure shows as silence.
void note_contact(const std::filesystem::path& workspace);
/// An agent that runs, and can reach its server, notes it more often than this.
inline constexpr Duration longest_healthy_silence = std::chrono::seconds(30);
/// How long ago that was last so. Nothing if it never was.
std::optional<Duration> time_since_contact(const std::filesystem::path& workspace);

/// Brings a site's workspace up to this Muster's format. The caller holds its lock. If it is killed on the way, the
/// next call goes on. Throws Error for a later format.
void open_workspace(const std::filesystem::path& workspace, const SitePolicy& policy);

}  // namespace muster
