#include "site/agent/workspace.hpp"

#include <fstream>

#include <fmt/format.h>

#include <muster/files.hpp>

#include "core/base/disk.hpp"
#include "core/base/file.hpp"
#include "site/release/state_marks.hpp"
#include "wire/bundle.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr int workspace_format = 2;

void make_private(const fs::path& log) {
  if (fs::exists(log)) fs::permissions(log, fs::perms::owner_read | fs::perms::owner_write);
}

/// Those that the job's folder names. What its `--set` assignments name is only in the signed job.
std::set<std::string> datasets_named(const fs::path& job, const std::string& site) {
  try {
    return load_job(job / "job", {}).datasets_at(site);
  } catch (const InputError&) {
    return {};
  }
}

void mark_states(const fs::path& job, const std::string& site, const SitePolicy& policy) {
  const std::set<std::string> named = datasets_named(job, site);
  for (const std::string& version : real_disk().list(job / "state" / site)) {
    const fs::path file = job / "state" / site / version;
    DurableState state;
    try {
      state = DurableState::decode(file_bytes(file));
    } catch (const Error&) {
      continue;  // a draft that a kill left behind, or damage that the job reports if it needs the file
    }
    if (!state.marks.empty()) continue;
    StateMarks::upgrade(state, job.filename(), named, policy);
    write_file(file, state.encode(), 0600);
  }
}

/// Version 1 has logs that anyone can read, and saved state with no marks.
void migrate_from_first(const fs::path& workspace, const SitePolicy& policy) {
  make_private(workspace / "site.log");
  for (const std::string& id : real_disk().list(workspace / "jobs")) {
    if (!is_job_id(id)) continue;
    const fs::path job = workspace / "jobs" / id;
    make_private(job / "job.log");
    write_file(job / earlier_release_mark, {});
    for (const std::string& site : real_disk().list(job / "state")) mark_states(job, site, policy);
  }
}

}  // namespace

void note_contact(const fs::path& workspace) { std::ofstream(workspace / "contact") << '\n'; }

std::optional<Duration> time_since_contact(const fs::path& workspace) {
  if (!exists(workspace / "contact")) return std::nullopt;
  return std::chrono::duration_cast<Duration>(fs::file_time_type::clock::now() -
                                              last_write_time(workspace / "contact"));
}

void open_workspace(const fs::path& workspace, const SitePolicy& policy) {
  const fs::path file = workspace / "format";
  const std::string ours = fmt::format("{}\n", workspace_format);
  const std::string found = fs::exists(file) ? read_text(file) : "";
  if (found == ours) return;
  if (found == "1\n")
    migrate_from_first(workspace, policy);
  else if (!found.empty())
    throw Error(fmt::format("the workspace {} has format {}, and this Muster reads up to {}; upgrade Muster",
                            workspace.string(), found.substr(0, found.find('\n')), workspace_format));
  write_file(file, ours);
}

}  // namespace muster
