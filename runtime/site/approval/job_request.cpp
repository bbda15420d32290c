#include "site/approval/job_request.hpp"

#include <sstream>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "core/base/clock.hpp"
#include "core/base/digest.hpp"
#include "core/base/disk.hpp"
#include "core/base/formats.hpp"
#include "core/base/log.hpp"
#include "core/job/retune.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr int decisions_format = 1;

std::string today() { return format_time(unix_time()).substr(0, 10); }

void check_end_date(const std::string& until) {
  std::chrono::year_month_day day{};
  std::istringstream text(until);
  if (until.size() != 10 || until[4] != '-' || until[7] != '-' || !(text >> std::chrono::parse("%F", day)))
    throw InputError(
        fmt::format("the end date \"{:.40}\" is no day in the form year-month-day, as in {}", until, today()));
  if (until < today()) throw InputError(fmt::format("the end date {} has passed", until));
}

}  // namespace

std::string terms_digest(const OpenedBundle& job, const fs::path& files) {
  std::vector<std::string> overrides = job.overrides;
  overrides.resize(overrides.size() - job.retuned.size());
  std::ranges::copy_if(job.retuned, std::back_inserter(overrides), changes_terms);
  // The settings stand in for the retunes, so that one which is taken back needs no approval.
  Setting settings = load_yaml(files / "job.yml");
  for (const std::string& assignment : overrides) apply_override(settings, assignment);
  return digest_of({job.digest, canonical(settings)});
}

bool Decisions::has_lapsed() const { return !until.empty() && until < today(); }

std::optional<std::string> Decisions::rejection(const std::string& digest) const {
  if (!rejected.contains(digest)) return std::nullopt;
  const std::string& reason = rejected.at(digest);
  return rejection_words + (reason.empty() ? "" : ", and says: " + reason);
}

std::optional<std::string> Decisions::lapse() const {
  return has_lapsed() ? std::optional("its owner's approval ended on " + until) : std::nullopt;
}

JobRequest::JobRequest(const fs::path& workspace, const std::string& job)
    : workspace_(workspace), job_(job), folder_(workspace / "requests" / job) {
  if (!is_job_id(job))
    throw InputError(fmt::format("there is no job \"{:.64}\"; `muster site jobs` shows the ids", job));
}

std::vector<std::string> JobRequest::all_in(const fs::path& workspace) {
  std::vector<std::string> jobs = real_disk().list(workspace / "requests");
  std::erase_if(jobs, std::not_fn(is_job_id));
  return jobs;
}

std::optional<proto::Bundle> JobRequest::bundle() const {
  proto::Bundle bundle;
  if (!exists(folder_ / "signed") || !bundle.ParseFromString(read_text(folder_ / "signed", -1))) return std::nullopt;
  return bundle;
}

void JobRequest::open(const proto::Bundle& bundle) const { write_file(folder_ / "signed", bundle.SerializeAsString()); }

void JobRequest::close() const {
  fs::remove(folder_ / "signed");
  fs::remove_all(files());
  std::error_code has_decisions;
  fs::remove(folder_, has_decisions);
}

Decisions JobRequest::decisions() const {
  const fs::path file = folder_ / "decisions.json";
  if (!exists(file)) return {};
  try {
    const auto stored = nlohmann::json::parse(read_text(file));
    require_known_format(file, stored.at("format"), decisions_format);
    return {stored.at("approved"), stored.at("rejected"), stored.at("until")};
  } catch (const nlohmann::json::exception&) {
    throw InputError(
        fmt::format("the site's decisions on job {} are damaged; remove requests/{}/decisions.json from "
                    "its workspace, and decide again",
                    job_, job_));
  }
}

void JobRequest::save(const Decisions& decisions) const {
  const nlohmann::json stored{{"format", decisions_format},
                              {"approved", decisions.approved},
                              {"rejected", decisions.rejected},
                              {"until", decisions.until}};
  write_file(folder_ / "decisions.json", stored.dump(1, ' ', false, nlohmann::json::error_handler_t::replace), 0600);
}

Decisions JobRequest::approve(const std::string& digest, const std::string& reason, const std::string& until,
                              const AuditLog& audit, const std::string& who) const {
  if (!until.empty()) check_end_date(until);
  const File lock = File::await_lock(workspace_ / "locks");
  Decisions now = decisions();
  // Terms whose approval has lapsed do not come back with these.
  if (now.has_lapsed()) now = {.rejected = now.rejected};
  if (!until.empty()) now.until = until;
  now.approved.insert(digest);
  now.rejected.erase(digest);
  audit.record(who, "approve", "ok", {{"job", job_}, {"digest", digest}, {"reason", reason}, {"until", now.until}});
  save(now);
  return now;
}

void JobRequest::reject(const std::string& digest, const std::string& reason, const AuditLog& audit,
                        const std::string& who) const {
  // The agent makes the job's folder under this lock, and looks at the decisions afterwards.
  const File lock = File::await_lock(workspace_ / "locks");
  Decisions now = decisions();
  if (now.allow(digest) && exists(workspace_ / "jobs" / job_))
    throw InputError(
        fmt::format("job {} is approved and has begun here; `muster site leave` ends the site's part", job_));
  now.approved.erase(digest);
  now.rejected[digest] = reason;
  audit.record(who, "reject", "ok", {{"job", job_}, {"digest", digest}, {"reason", reason}});
  save(now);
}

}  // namespace muster
