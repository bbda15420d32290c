#include "site/agent/result_downloader.hpp"

#include "core/base/file.hpp"
#include "site/agent/site_result.hpp"
#include "site/site_config.hpp"
#include "wire/bundle.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// For a job that is paused, or a server that could not answer.
constexpr Duration ask_again = std::chrono::seconds(30);

}  // namespace

ResultDownloader::ResultDownloader(const AgentSetup& agent, const AuditLog& audit, Duration stall_timeout, Log log)
    : agent_(agent),
      audit_(audit),
      kept_(agent.workspace),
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
    try {
      audit_.workspace().require();
      if (seen) collect_all(*seen, stop);
      if (const auto age = SiteConfig::load(agent_.sites.front().config_now()).keep_ended_jobs)
        kept_.forget_older_than(*age, audit_, agent_.kit.identity.name);
    } catch (const std::exception& error) {
      log_.warning("cannot look after the jobs that have ended: {}", error.what());
    }
  }
}

void ResultDownloader::collect_all(const std::set<std::string>& running, const std::stop_token& stop) {
  for (const std::string& job : kept_.all()) {
    try {
      if (!running.contains(job) && !kept_.has_ended(job) && collect(job, stop)) kept_.mark_ended(job);
    } catch (const NetworkError&) {
      return;
    } catch (const std::exception& error) {
      log_.warning("cannot get the result of job {}: {}", job, error.what());
    }
  }
}

bool ResultDownloader::collect(const std::string& job, const std::stop_token& stop) {
  const fs::path folder = kept_.result_of(job);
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
