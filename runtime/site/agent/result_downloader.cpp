#include "site/agent/result_downloader.hpp"

#include "core/base/file.hpp"
#include "site/agent/site_result.hpp"
#include "wire/bundle.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// For a job that is paused, or a server that could not answer.
constexpr Duration ask_again = std::chrono::seconds(30);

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
  if (fs::exists(folder)) return true;
  const HostedSite& site = agent_.sites.front();
  try {
    const SharedState state = fetch_site_result(client_, job, site, agent_.workspace, folder, stop);
    if (state != SharedState::fetched) return state == SharedState::withheld;
  } catch (const Refusal& refusal) {
    if (refusal.status != HttpStatus::not_found) throw;
    return true;
  }
  log_.info("the result of job {} is in {}", job, folder.string());
  return true;
}

}  // namespace muster
