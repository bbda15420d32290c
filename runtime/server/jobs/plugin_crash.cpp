#include "server/jobs/plugin_crash.hpp"

#include "core/plugins/crash_report.hpp"

namespace muster {
namespace {

constexpr const char* crash_note_name = "crash";

}  // namespace

std::string crash_caused_by(const proto::JobRecord& record, const JobArchive& archive,
                            const std::filesystem::path& folder) {
  const auto note =
      record.state() == proto::JobRecord::RUNNING ? CrashNote::read(folder / crash_note_name) : std::nullopt;
  if (!note) return "";
  const proto::Checkpoint last = archive.latest().value_or(proto::Checkpoint());
  // A thread that the plugin has started belongs to no job, so any job that runs that build may be the cause.
  const auto is_it = [&](const proto::Checkpoint::Plugin& plugin) {
    return plugin.at_server() && !plugin.build().own() && plugin.build().sha256() == note->sha256;
  };
  if (note->job.empty() ? std::ranges::none_of(last.plugins(), is_it) : note->job != record.id()) return "";
  return fmt::format(
      "the server crashed with {}. Its server.log has the backtrace. Once the plugin is mended, go on with "
      "`muster job clone {}{}`",
      note->what, record.id(), last.sequence() > 0 ? " --from-round last" : "");
}

void await_crashes_in(const std::filesystem::path& folder) {
  std::filesystem::remove(folder / crash_note_name);
  leave_crash_notes_in(folder / crash_note_name);
}

}  // namespace muster
