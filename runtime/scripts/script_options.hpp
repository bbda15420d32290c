#pragma once

#include <muster/options.hpp>

#include "scripts/script.hpp"

namespace muster::python {

/// The options that all components which run a script have, at sites and at the server.
class ScriptOptions {
 public:
  /// Reads `args`, `params`, `requires`, `environment` and `env`. The caller has read `file` from the option `script`.
  ScriptOptions(Options& options, std::filesystem::path file);

  /// The file's name, for messages.
  std::string name() const { return file_.filename(); }
  /// Which kind of arrays the script gets.
  const std::string& params() const { return params_; }
  /// Whether it needs packages, an environment or a sandbox that this machine may lack.
  bool has_needs(const Context& context) const {
    return !requires_.empty() || environment_ || context.resources().sandbox;
  }

  /// Throws FatalError if this machine lacks the environment.
  ScriptSetup setup(const Context& context, int processes = 1) const;
  /// Throws FatalError if this machine lacks what the script needs, and otherwise says what it has found. It runs none
  /// of the script.
  std::string check(Context& context, Duration timeout, int processes = 1) const;

 private:
  std::vector<std::string> command(const Context& context) const;

  std::filesystem::path file_;
  std::vector<std::string> args_;
  std::string params_;
  std::vector<std::string> requires_;
  std::optional<std::string> environment_;
  std::map<std::string, std::string> variables_;
};

/// Builds a Script, or something that holds one, in `place`. Throws FatalError if the interpreter cannot be started.
template <class Started, class Setup>
void start(std::optional<Started>& place, const Setup& setup, const Context& context) {
  try {
    place.emplace(setup);
  } catch (const Error& error) {
    throw FatalError(error.what() + std::string("; name the interpreter under \"python\" in ") +
                     (context.on_server() ? "server.yml" : "site.yml"));
  }
}

}  // namespace muster::python
