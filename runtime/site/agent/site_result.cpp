#include "site/agent/site_result.hpp"

#include <muster/safetensors.hpp>
#include <muster/update.hpp>

#include "client/file_cache.hpp"
#include "core/base/file.hpp"
#include "core/tensor/safetensors.hpp"
#include "site/site_config.hpp"
#include "site/worker/state_folder.hpp"
#include "wire/file_set.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

void merge_local_layers(const std::filesystem::path& file, const DurableState& state) {
  std::optional<Payload> model;
  for (const auto& [key, own] : state.entries)
    if (key.starts_with(local_layers_key))
      model = apply_update(model ? *model : Payload{.tensors = load_safetensors(file)}, own);
  if (model) write_file(file, encode_safetensors({model->tensors, decode_safetensors(file_bytes(file)).metadata}));
}

void note_reading(const HostedSite& site, const std::string& dataset, const std::filesystem::path& folder) {
  const SiteConfig config = SiteConfig::load(site.config_now());
  if (!exists(folder / "inference.json") || std::ranges::count(config.own.datasets, dataset, &ComponentEntry::id) == 0)
    return;
  Setting root;
  root.put("format", Setting::scalar(std::to_string(reading_format)));
  root.put("dataset", config.reading_of(dataset));
  write_file(folder / reading_file, to_yaml(root));
}

}  // namespace

SharedState fetch_site_result(Client& client, const std::string& job, const HostedSite& site,
                              const std::filesystem::path& workspace, const std::filesystem::path& to,
                              const std::stop_token& stop) {
  const std::filesystem::path own = workspace / "jobs" / job;
  proto::JobRequest request;
  request.set_job(job);
  request.set_name(site.name);
  const FileSource source{client, route::shared_result, request, stop};
  const auto shared = source.list<proto::SharedResult>();
  if (shared.files().files().empty()) return shared.pending() ? SharedState::pending : SharedState::withheld;
  const TemporaryFolder draft(to.parent_path());
  FileCache(own / "incoming").unpack(source, shared.files(), draft.path());
  const StateFolder states(own / "state" / site.name);
  for (const auto& [path, version] : shared.states())
    if (const auto file = path_inside(draft.path(), path); exists(file)) merge_local_layers(file, states.load(version));
  note_reading(site, shared.dataset(), draft.path());
  std::filesystem::rename(draft.path(), to);
  sync_folder(to.parent_path());
  return SharedState::fetched;
}

}  // namespace muster
