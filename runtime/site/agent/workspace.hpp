#pragma once

#include <filesystem>

#include "site/site_policy.hpp"

namespace muster {

/// A file of this name in a job's folder of the workspace says that release 1 ran the job here.
inline constexpr const char* earlier_release_mark = "release-1";

/// Brings a site's workspace up to this Muster's format. The caller holds its lock. If it is killed on the way, the
/// next call goes on. Throws Error for a later format.
void open_workspace(const std::filesystem::path& workspace, const SitePolicy& policy);

}  // namespace muster
