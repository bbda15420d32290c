#include "site/agent/result_downloader.hpp"

#include <muster/safetensors.hpp>
#include <muster/update.hpp>

#include "core/base/file.hpp"
#include "site/worker/state_folder.hpp"
#include "wire/bundle.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// For a job that is paused, or a server that could not answer.
constexpr Duration ask_again = std::chrono::seconds(30);

void merge_local_layers(const fs::path& file, const DurableState& state) {
  std::optional<Payload> model;
  for (const auto& [key, own] : state.entries)
    if (key.starts_with(local_layers_key))
      model = apply_update(model ? *model : Payload{.tensors = load_safetensors(file)}, own);
  if (model) save_safetensors(file, model->tensors);
}

}  // namespace

ResultDownloader::ResultDownloader(const AgentSetup& agent, Duration stall_timeout, Log log)
    : agent_(agent),
      client_(agent.kit, stall_timeout),
      log_(std::move(log)),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void ResultDownloader::running(std::set<std::string> jobs) {
  const std::scoped_lock lock(mutex_);
  running_ = std::move(jobs);
  changed_.notify_all();
}

void ResultDownloader::work(const std::stop_token& stop) {
  for (std::optional<std::set<std::string>> seen; !stop.stop_requested();) {
    {
      std::unique_lock lock(mutex_);
      changed_.wait_for(lock, stop, ask_again, [&] { return running_ != seen; });
      seen = running_;
    }
    std::error_code absent;
    for (const auto& entry : fs::directory_iterator(agent_.workspace / "jobs", absent)) {
      const std::string job = entry.path().filename();
      if (!seen || seen->contains(job) || !is_job_id(job)) continue;
      try {
        if (!fs::exists(entry.path() / "ended") && collect(job, stop)) write_file(entry.path() / "ended", {});
      } catch (const NetworkError&) {
        break;
      } catch (const std::exception& error) {
        log_.warning("cannot get the result of job {}: {}", job, error.what());
      }
    }
  }
}

bool ResultDownloader::collect(const std::string& job, const std::stop_token& stop) {
  const fs::path folder = agent_.workspace / "results" / job;
  const fs::path own = agent_.workspace / "jobs" / job;
  if (fs::exists(folder)) return true;
  proto::JobRequest request;
  request.set_job(job);
  proto::SharedResult shared;
  Bytes contents;
  const auto read = [&](Incoming& reply) {
    shared = reply.parse<proto::SharedResult>();
    contents = reply.to_file(own);
  };
  try {
    client_.call(route::shared_result, {request.SerializeAsString()}, read, stop);
  } catch (const Refusal& refusal) {
    if (refusal.status != HttpStatus::not_found) throw;
  }
  if (shared.files().files().empty()) return !shared.pending();

  const TemporaryFolder draft(own);
  unpack_files(shared.files(), contents, draft.path());
  const StateFolder states(own / "state" / agent_.sites.front().name);
  for (const auto& [path, version] : shared.states())
    merge_local_layers(path_inside(draft.path(), path), states.load(version));
  fs::create_directories(folder.parent_path());
  fs::rename(draft.path(), folder);
  sync_folder(folder.parent_path());
  log_.info("the result of job {} is in {}", job, folder.string());
  return true;
}

}  // namespace muster
