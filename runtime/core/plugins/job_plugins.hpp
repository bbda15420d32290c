#pragma once

// Which plugins a job uses on one machine.

#include <set>
#include <string>
#include <vector>

#include "core/job/job_spec.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {

/// The types that the entries name, with those nested in them. With a `site`, only of the entries that apply there.
std::set<std::string> types_in(const SideSpec& side, const std::string& site = {});

/// The builds of the plugins that the job uses or lists at `site`, or with none at the server, and then of those behind
/// the machine's `own` types.
///
/// Throws InputError if one is not of a version that the job's `plugins` takes, or if a site lacks one that it lists.
std::vector<proto::PluginBuild> builds_for(const JobSpec& job, const std::string& site, const Catalog& catalog,
                                           const std::set<std::string>& own);

/// For an audit log: each build's name, version and whole digest.
std::string audit_text(const std::vector<proto::PluginBuild>& builds);

}  // namespace muster
