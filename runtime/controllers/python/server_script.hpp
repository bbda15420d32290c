#pragma once

// The other half of this protocol is python/muster/server/_main.py.

#include "lent_results.hpp"
#include "scripts/script_options.hpp"
#include "scripts/script_state.hpp"

namespace muster::python {

/// A script at the server, of which one function is called again and again. Its process starts with the first call, and
/// again after any call that has not returned.
class ServerScript {
 public:
  /// Answers a request that only one kind of script can make. An InputError is raised in the script, at its own line.
  using Serve = std::function<Json(const Message& request)>;

  ServerScript(Options& options, std::filesystem::path file, std::string function);

  std::string name() const { return options_.name(); }
  /// The results that the script can ask for. They are forgotten when a call ends.
  LentResults& results() { return results_; }

  /// Calls the function with `model` at hand, and returns the tensors that it leaves as the next model, if any.
  /// `details` says which kind of function it is. Throws RoundInterrupted if the process is killed, and Error for its
  /// own faults.
  std::optional<std::vector<Tensor>> call(Json details, const Payload& model, Context& context,
                                          const Serve& serve = {});
  /// Ends the process, if there is one.
  void stop(Context& context);

 private:
  Message next_message(Context& context);
  [[noreturn]] void explain_end(const ExitStatus& status);
  void answer(const Message& request, const Payload& model, Context& context, const Serve& serve);

  ScriptOptions options_;
  std::string function_;
  Duration timeout_;
  LentResults results_;
  std::optional<Script> script_;
  /// How often it has been killed since a call last returned.
  int kills_ = 0;
};

/// `model` with the values of `next`, rounded to its own dtypes. Throws Error, naming the script, for a tensor that is
/// not finite. An empty model takes any tensors.
Payload with_values(const Payload& model, std::vector<Tensor> next, const std::string& script);

}  // namespace muster::python
