#include <mutex>

#include <fmt/format.h>

#include <muster/plugin.hpp>
#include <muster/record_privacy.hpp>

#include "script_run.hpp"
#include "scripts/script_options.hpp"

namespace muster::python {
namespace {

class Python final : public Executor, public ProtectsRecords {
 public:
  explicit Python(Options& options)
      : script_(options, options.required<std::filesystem::path>("script", "a .py file in the job's folder")),
        dataset_(options.optional<std::string>("dataset", "the dataset of site.yml that dataset() gives by default")),
        others_(options.optional<std::vector<std::string>>("datasets", "any other datasets that it asks for by name")
                    .value_or(std::vector<std::string>())),
        processes_(options.get("processes", 1, "how many copies of the script run; torchrun starts more than 1",
                               {.min = 1, .max = 64})),
        init_timeout_(options.get<Duration>("init_timeout", std::chrono::minutes(10),
                                            "how long the script may take to call init()", at_least(1))),
        exit_timeout_(options.get<Duration>("exit_timeout", std::chrono::minutes(10),
                                            "how long the script may go on after its last task", at_least(1))) {
    for (const char* key : {"init_timeout", "exit_timeout"}) options.harmless(key);
  }

  std::vector<std::string> datasets() const override { return others_; }
  Cover cover(const std::string& task) const override { return task == "evaluate" ? Cover::none : Cover::reported; }
  Duration time_to_end() const override { return exit_timeout_; }

  std::string check_site(Context& context) override { return script_.check(context, init_timeout_, processes_); }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    const std::scoped_lock lock(mutex_);
    if (run_ && run_->is_stale(context)) {
      context.log(LogLevel::info,
                  script_.name() + " starts again, since the state that it holds is not the one that counts");
      stop(context);
    }
    if (!run_) start(run_, run_setup(context), context);
    try {
      return run_->answer(task, data, context, abort);
    } catch (...) {
      stop(context);
      throw;
    }
  }

  void on_event(Event event, Context& context) override {
    if (event == Event::start_run) {
      // A second copy starts within a task, while the first is at work.
      if (context.task().name.empty()) remove_all(scratch_of(context));
      if (script_.has_needs(context)) check_site(context);
    }
    if (event != Event::end_run) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !run_) return;
    run_->end(context, exit_timeout_);
    run_.reset();
  }

 private:
  void stop(Context& context) {
    if (run_) run_->stop(context);
    run_.reset();
  }

  /// Inside the job's folder, which is all that a container is sure to see.
  static std::filesystem::path scratch_of(const Context& context) {
    return absolute(context.job().folder / ".scratch" / context.site());
  }

  RunSetup run_setup(Context& context) const {
    // A site may run several scripts, or one script twice.
    std::uint64_t id = 0;
    context.secure_random(std::as_writable_bytes(std::span(&id, 1)));
    const std::filesystem::path scratch = scratch_of(context) / fmt::format("{:x}", id);
    RunSetup setup{script_.setup(context, processes_),
                   {{"type", "init"},
                    {"site_name", context.site()},
                    {"job_id", context.job().id},
                    {"job_name", context.job().name},
                    {"min_sites", context.job().min_sites},
                    {"device", context.resources().device},
                    {"threads", context.resources().threads},
                    {"params", script_.params()},
                    {"dataset", dataset_.value_or("")},
                    {"scratch", scratch.string()}},
                   init_timeout_,
                   scratch};
    if (setup.script.sandbox) {
      std::vector<std::string> declared = others_;
      if (dataset_) declared.push_back(*dataset_);
      setup.lay_out(declared, context);
    }
    return setup;
  }

  ScriptOptions script_;
  std::optional<std::string> dataset_;
  std::vector<std::string> others_;
  int processes_;
  Duration init_timeout_;
  Duration exit_timeout_;
  /// A worker that gives up on a task ends the run from another thread.
  std::mutex mutex_;
  std::optional<ScriptRun> run_;
};

}  // namespace
}  // namespace muster::python

MUSTER_PLUGIN(registry) {
  registry.add<muster::python::Python>(
      "python", "Runs a Python script that uses muster.client, once for the whole job.", {.reads_own_files = true});
}
