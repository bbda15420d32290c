#include "scripts/script_options.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster::python {
namespace {

using Words = std::vector<std::string>;

/// A machine approves a job's code, and not its job.yml, so that must not choose which other code is loaded, where the
/// script's traffic goes, or which of its devices it gets.
std::map<std::string, std::string> read_variables(Options& options) {
  std::map<std::string, std::string> variables;
  Options* given = options.optional_section("env", "environment variables for the script");
  for (const std::string& name : given != nullptr ? given->keys() : Words()) {
    if (name.empty() || name.find('=') != std::string::npos ||
        matches_any({"LD_*", "PYTHON*", "MUSTER_*", "*PATH", "*HOME", "ENV", "BASH_*", "OPENSSL_*", "SSL_*", "*_PROXY",
                     "*_proxy", "*_ENDPOINT", "*PLUGIN*", "*_VISIBLE_DEVICES", "TORCH_FORCE_*"},
                    name))
      given->reject(name,
                    fmt::format("a job cannot set the variable \"{}\"; a machine does so in its own environment, or by "
                                "its \"python\", as in [env, NAME=VALUE, python3]",
                                name));
    variables[name] = given->required<std::string>(name, "its value");
  }
  return variables;
}

}  // namespace

ScriptOptions::ScriptOptions(Options& options, std::filesystem::path file)
    : file_(std::move(file)),
      args_(options.get<Words>("args", {}, "its arguments, which no shell sees")),
      params_(
          options.choice("params", {"auto", "numpy", "torch"},
                         "the type of the tensors that the script gets; auto gives torch's if it has imported torch")),
      requires_(options.get<Words>("requires", {}, "packages that the machine must have, as in \"torch>=2.4\"")),
      environment_(options.optional<std::string>("environment", "one of the machine's \"environments\"")),
      variables_(read_variables(options)) {
  for (const char* key : {"params", "requires"}) options.harmless(key);
  // By that ending, machines know it for code that they must approve.
  if (!file_.empty() && (file_.extension() != ".py" || !std::filesystem::is_regular_file(file_)))
    options.reject("script", fmt::format("the script must be a .py file in the job's folder, and {} is none", name()));
}

Words ScriptOptions::command(const Context& context) const {
  const Resources& resources = context.resources();
  if (!environment_) return resources.python;
  Words names;
  for (const auto& [name, words] : resources.environments) {
    if (name == *environment_ || name == "*") return words;
    names.push_back(name);
  }
  throw FatalError(fmt::format("there is no \"{}\" among the environments of {}{}", *environment_,
                               context.on_server() ? "server.yml" : "site.yml", suggest(*environment_, names)));
}

ScriptSetup ScriptOptions::setup(const Context& context, int processes) const {
  const Resources& resources = context.resources();
  auto variables = variables_;
  variables["OMP_NUM_THREADS"] = std::to_string(std::max(resources.threads / processes, 1));
  ScriptSetup setup{command(context), context.job().folder, file_, args_, variables, processes, resources.foreground};
  if (resources.sandbox)
    setup.sandbox = {*resources.sandbox,
                     absolute(setup.folder / ".sandbox" / (context.on_server() ? "(server)" : context.site()))};
  return setup;
}

std::string ScriptOptions::check(Context& context, Duration timeout, int processes) const {
  ScriptSetup checking = setup(context, processes);
  checking.foreground = false;
  checking.check = requires_;
  std::optional<Script> script;
  start(script, checking, context);
  const auto late = [end = std::chrono::steady_clock::now() + timeout, abort = context.run_abort()] {
    return abort.triggered() || std::chrono::steady_clock::now() > end;
  };
  const auto verdict = script->receive(context, late);
  if (!verdict)
    throw FatalError(fmt::format("the {}'s command for scripts does not run Python 3.9 or later: it {}",
                                 context.on_server() ? "server" : "site",
                                 script->ended() ? script->ended()->describe() : "gave no answer"));
  if (const Words faults = verdict->body.at("faults"); !faults.empty())
    throw FatalError(fmt::to_string(fmt::join(faults, "; ")));
  return verdict->body.at("found");
}

}  // namespace muster::python
