#include "site/agent/kept_jobs.hpp"

#include <sstream>

#include <fmt/ranges.h>

#include "core/base/disk.hpp"
#include "core/base/formats.hpp"
#include "site/approval/job_request.hpp"
#include "site/release/leave_mark.hpp"
#include "site/site_policy.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// Both lists are a line with their format, and then a word on each line.
constexpr int list_format = 1;

std::set<std::string> read_list(const fs::path& file) {
  if (!exists(file)) return {};
  std::istringstream text(read_text(file, -1));
  std::string key;
  int format = 0;
  text >> key >> format;
  require_known_format(file, format, list_format);
  return {std::istream_iterator<std::string>(text), {}};
}

void write_list(const fs::path& file, const std::set<std::string>& words) {
  write_file(file, fmt::format("format {}\n{}\n", list_format, fmt::join(words, "\n")));
}

}  // namespace

std::vector<std::string> KeptJobs::all() const {
  std::vector<std::string> jobs = real_disk().list(workspace_ / "jobs");
  std::erase_if(jobs, std::not_fn(is_job_id));
  return jobs;
}

std::set<std::string> KeptJobs::forgotten() const { return read_list(workspace_ / "forgotten"); }

bool KeptJobs::has_ended(const std::string& job) const { return exists(folder_of(job) / "ended"); }

void KeptJobs::mark_ended(const std::string& job) const {
  fs::remove_all(folder_of(job) / "incoming");
  write_file(folder_of(job) / "ended", {});
}

fs::path KeptJobs::admit(const OpenedBundle& job) const {
  const File lock = File::await_lock(workspace_ / "locks");
  const std::set<std::string> gone = forgotten();
  // With a job goes its record of masked sums, which is what keeps the site from joining a second sum of one round.
  if (gone.contains(job.id))
    throw PolicyRefusal(
        "the site has forgotten this job, and cannot run it again; start afresh with `muster job clone`");
  for (const std::string& origin : job.origin.line())
    if (const auto cause = LeaveMark(workspace_, origin).cause())
      throw PolicyRefusal(fmt::format("the site has left job {}, which this one goes on from; {}", origin, *cause));
  std::set<std::string> needs;
  for (const std::string& origin :
       exists(folder_of(job.id) / "needs") ? std::vector<std::string>() : job.origin.line()) {
    if (gone.contains(origin))
      throw PolicyRefusal(fmt::format(
          "the site has forgotten job {}, which this one goes on from; clone it without --from-round", origin));
    if (exists(folder_of(origin)) && needs.insert(origin).second) break;
  }
  for (const proto::FileEntry& file : job.files.files()) needs.insert(file.sha256());
  if (!exists(folder_of(job.id) / "needs")) write_list(folder_of(job.id) / "needs", needs);

  fs::path superseded;
  if (exists(result_of(job.id)))
    fs::rename(result_of(job.id), superseded = result_of(fmt::format("{}.superseded-{}", job.id, unix_time())));
  fs::remove(folder_of(job.id) / "ended");
  return superseded;
}

std::set<std::string> KeptJobs::needed() const {
  std::set<std::string> words;
  for (const std::string& job : all())
    for (const std::string& word : read_list(folder_of(job) / "needs"))
      if (!is_job_id(word) || !has_ended(job)) words.insert(word);
  return words;
}

void KeptJobs::remove(const std::vector<std::string>& jobs, const AuditLog& audit, const std::string& who) const {
  std::set<std::string> gone = forgotten();
  const std::vector<std::string> results = real_disk().list(workspace_ / "results");
  // The bulk goes first, so that a full disk has room for the list.
  for (const std::string& job : jobs) {
    fs::remove_all(folder_of(job) / "job");
    for (const std::string& name : results)
      if (name.starts_with(job)) fs::remove_all(result_of(name));
    gone.insert(job);
  }
  write_list(workspace_ / "forgotten", gone);
  for (const std::string& job : jobs) {
    fs::remove_all(folder_of(job));
    fs::remove_all(JobRequest(workspace_, job).folder());
    audit.record(who, "forget", "ok", {{"job", job}});
  }
  cache().keep_only([this] { return needed(); });
}

void KeptJobs::require(const std::string& job) const {
  if (!is_job_id(job) || !exists(folder_of(job)))
    throw InputError(forgotten().contains(job)
                         ? fmt::format("job {} has been forgotten already", job)
                         : fmt::format("there is no job \"{}\" in {}", job, (workspace_ / "jobs").string()));
}

std::vector<std::string> KeptJobs::leave(const std::string& job, const std::string& reason, const AuditLog& audit,
                                         const std::string& who) const {
  const File lock = File::await_lock(workspace_ / "locks");
  if (is_job_id(job) && !exists(folder_of(job)) && JobRequest(workspace_, job).bundle())
    throw InputError(fmt::format("job {} has not begun here; `muster site reject` keeps it out", job));
  require(job);
  std::vector<std::string> line{job};
  for (std::size_t next = 0; next < line.size(); ++next)
    for (const std::string& other : all())
      if (std::ranges::count(line, other) == 0 && read_list(folder_of(other) / "needs").contains(line[next]))
        line.push_back(other);
  std::erase_if(line, [this](const std::string& one) { return LeaveMark(workspace_, one).cause().has_value(); });
  if (line.empty())
    throw InputError(fmt::format("the site has left job {} already; {}", job, *LeaveMark(workspace_, job).cause()));
  for (const std::string& one : line) LeaveMark(workspace_, one).write(reason);
  for (const std::string& one : line)
    audit.record(who, "leave", "ok", {{"job", one}, {"reason", *LeaveMark(workspace_, one).cause()}});
  return line;
}

void KeptJobs::forget(const std::string& job, const AuditLog& audit, const std::string& who) const {
  const File lock = File::await_lock(workspace_ / "locks");
  require(job);
  if (!has_ended(job))
    throw InputError(fmt::format(
        "the site has not heard that job {} has ended; it may be paused, or the site may not have run since", job));
  if (needed().contains(job)) throw InputError(fmt::format("a job that has not ended goes on from job {}", job));
  remove({job}, audit, who);
}

void KeptJobs::forget_older_than(Duration age, const AuditLog& audit, const std::string& who) const {
  const File lock = File::await_lock(workspace_ / "locks");
  std::vector<std::string> old = all();
  std::erase_if(old, [&](const std::string& job) {
    return !has_ended(job) || last_write_time(folder_of(job) / "ended") + age > fs::file_time_type::clock::now();
  });
  if (!old.empty()) std::erase_if(old, [in_use = needed()](const std::string& job) { return in_use.contains(job); });
  if (!old.empty()) remove(old, audit, who);
}

void KeptJobs::sweep() const {
  const std::set<std::string> gone = forgotten();
  for (const std::string& job : all())
    if (gone.contains(job)) fs::remove_all(folder_of(job));
  sweep_litter(workspace_);
}

}  // namespace muster
