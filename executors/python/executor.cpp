#include <mutex>

#include <fmt/ranges.h>

#include <muster/plugin.hpp>
#include <muster/text.hpp>

#include "script_run.hpp"

namespace muster::python {
namespace {

using Words = std::vector<std::string>;

/// A site approves a job's code, and not its job.yml, so that must not choose which other code is loaded, where the
/// script's traffic goes, or which of the site's devices it gets.
std::map<std::string, std::string> read_variables(Options& options) {
  std::map<std::string, std::string> variables;
  Options* given = options.optional_section("env", "environment variables for the script");
  for (const std::string& name : given != nullptr ? given->keys() : Words()) {
    if (name.empty() || name.find('=') != std::string::npos ||
        matches_any({"LD_*", "PYTHON*", "MUSTER_*", "*PATH", "*HOME", "ENV", "BASH_*", "OPENSSL_*", "SSL_*", "*_PROXY",
                     "*_proxy", "*_ENDPOINT", "*PLUGIN*", "*_VISIBLE_DEVICES", "TORCH_FORCE_*"},
                    name))
      given->reject(name,
                    fmt::format("a job cannot set the variable \"{}\"; a site does so in its own environment, or by "
                                "its \"python\", as in [env, NAME=VALUE, python3]",
                                name));
    variables[name] = given->required<std::string>(name, "its value");
  }
  return variables;
}

class Python final : public Executor {
 public:
  explicit Python(Options& options)
      : file_(options.required<std::filesystem::path>("script", "a .py file in the job's folder")),
        name_(file_.filename()),
        args_(options.get<Words>("args", {}, "its arguments, which no shell sees")),
        dataset_(options.optional<std::string>("dataset", "the dataset of site.yml that dataset() gives by default")),
        params_(options.choice("params", {"auto", "numpy", "torch"},
                               "auto gives torch tensors if the script has imported torch")),
        requires_(options.get<Words>("requires", {}, "packages that each site must have, as in \"torch>=2.4\"")),
        environment_(options.optional<std::string>("environment", "one of the \"environments\" of site.yml")),
        variables_(read_variables(options)),
        processes_(options.get("processes", 1, "more than 1 are started by torchrun", {.min = 1, .max = 64})),
        init_timeout_(options.get<Duration>("init_timeout", std::chrono::minutes(10),
                                            "how long it may take to call init()", at_least(1))),
        exit_timeout_(options.get<Duration>("exit_timeout", std::chrono::minutes(10),
                                            "how long it may go on after its last task", at_least(1))) {
    for (const char* key : {"params", "requires", "init_timeout", "exit_timeout"}) options.harmless(key);
    // By that ending, sites know it for code that they must approve.
    if (!file_.empty() && (file_.extension() != ".py" || !std::filesystem::is_regular_file(file_)))
      options.reject("script", fmt::format("the script must be a .py file in the job's folder, and {} is none", name_));
  }

  Duration time_to_end() const override { return exit_timeout_; }

  std::string check_site(Context& context) override {
    ScriptSetup setup = script_setup(context);
    setup.foreground = false;
    setup.check = requires_;
    std::optional<Script> script;
    start(script, setup);
    const auto late = [end = std::chrono::steady_clock::now() + init_timeout_, abort = context.run_abort()] {
      return abort.triggered() || std::chrono::steady_clock::now() > end;
    };
    const auto verdict = script->receive(context, late);
    if (!verdict)
      throw FatalError(fmt::format("the site's command for scripts does not run Python 3.9 or later: it {}",
                                   script->ended() ? script->ended()->describe() : "gave no answer"));
    if (const Words faults = verdict->body.at("faults"); !faults.empty())
      throw FatalError(fmt::to_string(fmt::join(faults, "; ")));
    return verdict->body.at("found");
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    const std::scoped_lock lock(mutex_);
    if (run_ && run_->is_stale(context)) {
      context.log(LogLevel::info, name_ + " starts again, since the state that it holds is not the one that counts");
      stop(context);
    }
    if (!run_) start(run_, run_setup(context));
    try {
      return run_->answer(task, data, context, abort);
    } catch (...) {
      stop(context);
      throw;
    }
  }

  void on_event(Event event, Context& context) override {
    if (event == Event::start_run) {
      remove_all(scratch_of(context));
      if (!requires_.empty() || environment_) check_site(context);
    }
    if (event != Event::end_run) return;
    const std::unique_lock lock(mutex_, std::try_to_lock);
    if (!lock || !run_) return;
    run_->end(context, exit_timeout_);
    run_.reset();
  }

 private:
  template <class Started, class Setup>
  static void start(std::optional<Started>& place, const Setup& setup) {
    try {
      place.emplace(setup);
    } catch (const Error& error) {
      throw FatalError(fmt::format("{}; name the interpreter under \"python\" in site.yml", error.what()));
    }
  }

  void stop(Context& context) {
    if (run_) run_->stop(context);
    run_.reset();
  }

  /// Inside the job's folder, which is all that a container is sure to see.
  static std::filesystem::path scratch_of(const Context& context) {
    return absolute(context.job().folder / ".scratch" / context.site());
  }

  Words command(const Resources& resources) const {
    if (!environment_) return resources.python;
    for (const auto& [name, words] : resources.environments)
      if (name == *environment_ || name == "*") return words;
    Words names;
    for (const auto& [name, words] : resources.environments) names.push_back(name);
    throw FatalError(fmt::format("there is no \"{}\" among the environments of site.yml{}", *environment_,
                                 suggest(*environment_, names)));
  }

  ScriptSetup script_setup(const Context& context) const {
    const Resources& resources = context.resources();
    auto variables = variables_;
    variables["OMP_NUM_THREADS"] = std::to_string(std::max(resources.threads / processes_, 1));
    return {command(resources), context.job().folder, file_, args_, variables, processes_, resources.foreground};
  }

  RunSetup run_setup(const Context& context) const {
    // A site may run several scripts, or one script twice.
    std::uint64_t id = 0;
    context.secure_random(std::as_writable_bytes(std::span(&id, 1)));
    const std::filesystem::path scratch = scratch_of(context) / fmt::format("{:x}", id);
    return {script_setup(context),
            {{"type", "init"},
             {"site_name", context.site()},
             {"job_id", context.job().id},
             {"job_name", context.job().name},
             {"min_sites", context.job().min_sites},
             {"device", context.resources().device},
             {"threads", context.resources().threads},
             {"params", params_},
             {"dataset", dataset_.value_or("")},
             {"scratch", scratch.string()}},
            init_timeout_,
            scratch};
  }

  std::filesystem::path file_;
  std::string name_;
  Words args_;
  std::optional<std::string> dataset_;
  std::string params_;
  Words requires_;
  std::optional<std::string> environment_;
  std::map<std::string, std::string> variables_;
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
