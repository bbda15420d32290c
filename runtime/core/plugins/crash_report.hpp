#pragma once

// What a process says of itself when a fatal signal ends it. It stays on this machine, since a backtrace is no business
// of a job's submitter.

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "core/plugins/plugin_file.hpp"

namespace muster {

/// From now on, a segfault, an abort and the like write the job, the component and a backtrace to stderr and to `log`,
/// as lines of `source`. The process then dies of that signal, as it would have. Call it before any thread starts.
void report_crashes(const std::string& source, const std::filesystem::path& log = {});
/// A crash in a plugin's code also leaves a CrashNote in this file.
void leave_crash_notes_in(const std::filesystem::path& file);
/// Lets a report name the plugin that lies at `address`.
void note_loaded_plugin(const void* address, const proto::PluginBuild& build);

/// While it lives, a crash of this thread is put down to this component. The texts must outlive it.
class Calling {
 public:
  Calling(std::string_view job, std::string_view site, std::string_view type);
  Calling(const Calling&) = delete;
  Calling& operator=(const Calling&) = delete;
  ~Calling();

  const std::string_view job;
  const std::string_view site;
  const std::string_view type;

 private:
  const Calling* outer_;
};

struct CrashNote {
  /// Empty if the thread was the plugin's own.
  std::string job;
  /// Of the plugin.
  std::string sha256;
  /// As in "signal 11 (SIGSEGV) in acme.train, in the plugin acme 1.2.0 (3fa2c1d09b7e)".
  std::string what;

  /// Nothing if there is no such file, or only a part of one.
  static std::optional<CrashNote> read(const std::filesystem::path& file);
};

}  // namespace muster
