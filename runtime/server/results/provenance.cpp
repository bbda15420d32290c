#include "server/results/provenance.hpp"

#include "server/jobs/loaded_job.hpp"

namespace muster {

Json build_json(const proto::PluginBuild& build) {
  return {{"name", build.name()}, {"version", build.version()}, {"sha256", build.sha256()}};
}

void add_provenance(Json& into, const proto::JobRecord& record, const proto::Checkpoint& last) {
  for (const proto::Checkpoint::Plugin& plugin : last.plugins()) {
    Json& entry = into["plugins"].emplace_back(build_json(plugin.build()));
    entry.update({{"source", plugin.build().carried() ? "job" : "installed"},
                  {"used_by", plugin.build().own() ? "settings" : "job"},
                  {"sites", plugin.sites()},
                  {"server", plugin.at_server()},
                  {"first_round", plugin.first_round()}});
  }
  const proto::Parent& parent = record.parent();
  if (record.has_parent()) {
    into["parent"] = {{"job", parent.job()}, {"round", parent.round()}, {"first_model", parent.model().sha256()}};
    if (!parent.best().empty()) into["parent"]["best"] = parent.best();
  } else if (const Origin origin = read_bundle(bundle_of(record)).origin; !origin.job.empty()) {
    // Release 1 kept no digest of a clone's first model.
    into["parent"] = {{"job", origin.job}, {"round", origin.round}};
  }
}

}  // namespace muster
