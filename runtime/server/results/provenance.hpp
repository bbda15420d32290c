#pragma once

// What has made a job's model, for its status and its result folder.

#include "server/results/record_json.hpp"

namespace muster {

Json build_json(const proto::PluginBuild& build);
/// Adds "plugins", and "parent" if the job starts from another's model.
void add_provenance(Json& into, const proto::JobRecord& record, const proto::Checkpoint& last);

}  // namespace muster
