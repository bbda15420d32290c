#include "core/plugins/crash_report.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <memory>

#include <absl/debugging/symbolize.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "core/base/log.hpp"

namespace muster {
namespace {

// A signal handler can reach only what is global. It allocates nothing, since the heap may be what is broken, so all
// that it reads is made beforehand and never freed.

constexpr int crash_note_format = 1;

struct LoadedPlugin {
  const void* base;
  std::string described;
  std::string sha256;
  const LoadedPlugin* next;
};

struct CrashLog {
  std::string source;
  std::string file;
  bool json;
};

std::atomic<const LoadedPlugin*> loaded_plugins = nullptr;
std::atomic<const CrashLog*> crash_log = nullptr;
std::atomic<const std::string*> crash_note_file = nullptr;
[[gnu::tls_model("initial-exec")]] thread_local const Calling* innermost_call = nullptr;

/// Text that is cut off rather than grown.
class FixedText {
 public:
  template <class... Args>
  FixedText& add(fmt::format_string<Args...> format, Args&&... args) {
    size_ = fmt::format_to_n(text_.data() + size_, text_.size() - size_, format, std::forward<Args>(args)...).out -
            text_.data();
    return *this;
  }
  std::string_view view() const { return {text_.data(), size_}; }

 private:
  std::array<char, 2048> text_{};
  std::size_t size_ = 0;
};

void write_to(int file, std::string_view text) {
  [[maybe_unused]] const ssize_t written = write(file, text.data(), text.size());
}

void write_crash_line(int file, std::string_view message) {
  using namespace std::chrono;
  const CrashLog& log = *crash_log;
  const auto now = floor<milliseconds>(system_clock::now());
  const year_month_day date(floor<days>(now));
  const hh_mm_ss time(now - floor<days>(now));
  FixedText stamp;
  stamp.add("{}-{:02}-{:02}{}{:02}:{:02}:{:02}.{:03}Z", static_cast<int>(date.year()),
            static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()), log.json ? 'T' : ' ',
            time.hours().count(), time.minutes().count(), time.seconds().count(), time.subseconds().count());
  message = message.substr(0, 900);
  FixedText line;
  if (log.json)
    line.add(R"({{"time":"{}","level":"error","source":"{}","message":{:?}}})", stamp.view(), log.source, message);
  else
    line.add("{} error [{}] {}", stamp.view(), log.source, message);
  for (const int out : {STDERR_FILENO, file}) write_to(out, line.add("{}", out == STDERR_FILENO ? "\n" : "").view());
}

/// The plugin whose code is nearest to the top of the stack.
const LoadedPlugin* plugin_among(std::span<void*> frames) {
  for (void* frame : frames) {
    Dl_info library{};
    dladdr(frame, &library);
    for (const LoadedPlugin* plugin = loaded_plugins; plugin != nullptr; plugin = plugin->next)
      if (plugin->base == library.dli_fbase) return plugin;
  }
  return nullptr;
}

void write_frames(int file, std::span<void*> frames) {
  for (std::size_t depth = 0; depth < frames.size(); ++depth) {
    // Below the first, a frame holds the address to return to, which can lie in the next function already.
    const char* address = static_cast<const char*>(frames[depth]) - (depth > 0 ? 1 : 0);
    std::array<char, 512> function{};
    const bool named = absl::Symbolize(address, function.data(), function.size());
    Dl_info library{.dli_fname = "?"};
    dladdr(address, &library);
    FixedText line;
    line.add("  #{} {} in {}+{:#x}", depth, named ? function.data() : "?", library.dli_fname,
             reinterpret_cast<std::uintptr_t>(address) - reinterpret_cast<std::uintptr_t>(library.dli_fbase));
    write_crash_line(file, line.view());
  }
}

void leave_note(const LoadedPlugin& plugin, std::string_view what) {
  const std::string* path = crash_note_file;
  if (path == nullptr) return;
  const int file = open(path->c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
  FixedText note;
  note.add("format {}\n{}\n{}\n{}\n", crash_note_format, innermost_call != nullptr ? innermost_call->job : "",
           plugin.sha256, what);
  write_to(file, note.view());
  fsync(file);
}

void on_fatal_signal(int number, siginfo_t* info, void* /*context*/) {
  // A report that hangs must not keep a broken process alive, and a second thread that crashes must not cut it short.
  static std::atomic<bool> reporting = false;
  alarm(10);
  while (reporting.exchange(true)) pause();

  std::array<void*, 66> stack{};
  const int depth = backtrace(stack.data(), stack.size());
  // The first two are this handler and the kernel's return from it.
  const auto frames = std::span(stack).first(depth).subspan(std::min(depth, 2));
  const bool from_outside = info->si_code <= 0 && info->si_pid != getpid();
  const LoadedPlugin* plugin = from_outside ? nullptr : plugin_among(frames);
  const Calling* call = from_outside ? nullptr : innermost_call;
  FixedText what;
  what.add("signal {} (SIG{}){}", number, sigabbrev_np(number), from_outside ? ", which another process sent" : "");
  if (call != nullptr) what.add(" in {}", call->type);
  if (plugin != nullptr) what.add("{} in the plugin {}", call != nullptr ? "," : "", plugin->described);
  if (plugin != nullptr) leave_note(*plugin, what.view());

  FixedText headline;
  headline.add("crashed with {}", what.view());
  if (call != nullptr && !call->job.empty()) headline.add(", in job {}", call->job);
  if (call != nullptr && !call->site.empty()) headline.add(" at {}", call->site);
  const int file = open(crash_log.load()->file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  write_crash_line(file, headline.view());
  write_frames(file, frames);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

/// Lets the handler run after a thread has used up its own stack.
class SpareStack {
 public:
  SpareStack() : memory_(std::make_unique_for_overwrite<Memory>()) {
    const stack_t spare{.ss_sp = memory_.get(), .ss_size = sizeof(Memory)};
    sigaltstack(&spare, nullptr);
  }
  SpareStack(const SpareStack&) = delete;
  SpareStack& operator=(const SpareStack&) = delete;
  ~SpareStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    sigaltstack(&none, nullptr);
  }

 private:
  using Memory = std::array<std::byte, std::size_t{128} << 10U>;
  std::unique_ptr<Memory> memory_;
};

}  // namespace

void report_crashes(const std::string& source, const std::filesystem::path& log) {
  crash_log = new CrashLog{source, log, logs_are_json()};
  // Its first call loads the unwinder.
  std::array<void*, 1> first{};
  backtrace(first.data(), first.size());
  struct sigaction action{};
  action.sa_sigaction = on_fatal_signal;
  action.sa_flags = SA_SIGINFO | SA_ONSTACK;
  for (const int number : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT}) sigaction(number, &action, nullptr);
}

void leave_crash_notes_in(const std::filesystem::path& file) { crash_note_file = new std::string(file); }

void note_loaded_plugin(const void* address, const proto::PluginBuild& build) {
  Dl_info library{};
  if (dladdr(address, &library) == 0) return;
  for (const LoadedPlugin* plugin = loaded_plugins; plugin != nullptr; plugin = plugin->next)
    if (plugin->base == library.dli_fbase) return;
  auto* added = new LoadedPlugin{library.dli_fbase, printable(describe(build)), build.sha256(), loaded_plugins};
  while (!loaded_plugins.compare_exchange_weak(added->next, added)) {
  }
}

Calling::Calling(std::string_view job, std::string_view site, std::string_view type)
    : job(job), site(site), type(type), outer_(std::exchange(innermost_call, this)) {
  if (crash_log != nullptr) thread_local const SpareStack spare;
}

Calling::~Calling() { innermost_call = outer_; }

std::optional<CrashNote> CrashNote::read(const std::filesystem::path& file) {
  std::ifstream text(file);
  std::string format;
  CrashNote note;
  for (std::string* line : {&format, &note.job, &note.sha256, &note.what}) std::getline(text, *line);
  return text.good() && format == fmt::format("format {}", crash_note_format) ? std::optional(note) : std::nullopt;
}

}  // namespace muster
