#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "client/channel.hpp"

namespace muster {

/// The details of a result's line in the audit log: its tensors by size and digest, and all else as it leaves.
Metadata audit_details(const Answer& answer, const proto::ReleaseFacts& facts, const proto::Task& task);

/// By job, how many releases with noise the workspace's audit log shows of the site.
std::map<std::string, std::uint64_t> audited_releases(const std::filesystem::path& workspace, const std::string& site);

}  // namespace muster
