#include "server_script.hpp"

#include <csignal>

#include <fmt/format.h>

#include <muster/update.hpp>

#include "scripts/shared_tensors.hpp"

namespace muster::python {

ServerScript::ServerScript(Options& options, std::filesystem::path file, std::string function)
    : options_(options, std::move(file)),
      function_(std::move(function)),
      timeout_(options.get<Duration>("script_timeout", std::chrono::hours(1),
                                     "how long the script may work without calling on the server", at_least(1))) {}

std::optional<std::vector<Tensor>> ServerScript::call(Json details, const Payload& model, Context& context,
                                                      const Serve& serve) {
  const TaskInfo& round = context.task();
  details.update({{"type", "call"},
                  {"function", function_},
                  {"params", options_.params()},
                  {"controller", round.controller},
                  {"round", round.round},
                  {"rounds", round.rounds},
                  {"seed", context.seed("python " + function_) >> 32U}});
  try {
    if (script_ && script_->ended()) script_.reset();
    if (script_) {
      script_->send(0, details);
    } else {
      if (options_.has_needs(context)) options_.check(context, timeout_);
      ScriptSetup setup = options_.setup(context);
      setup.called = true;
      start(script_, setup, context);
    }
    while (true) {
      const Message message = next_message(context);
      if (message.type() == "ready")
        script_->send(0, details);
      else if (message.type() == "error")
        throw Error(message.body.at("text").get<std::string>());
      else if (message.type() != "done")
        answer(message, model, context, serve);
      else {
        kills_ = 0;
        results_.keep_only(message.body.at("mapped"));
        return message.memory ? std::optional(read_tensors(message)) : std::nullopt;
      }
    }
  } catch (...) {
    stop(context);
    throw;
  }
}

void ServerScript::stop(Context& context) {
  if (script_) script_->stop(context);
  script_.reset();
  results_.keep_only({});
}

Message ServerScript::next_message(Context& context) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point began = Clock::now();
  bool is_slow = false;
  auto message = script_->receive(context, [&] {
    const auto waited = std::chrono::duration_cast<Duration>(Clock::now() - began);
    is_slow = waited > Duration(10);
    if (is_slow) context.check_in("waiting for the server's script " + name());
    return context.run_abort().triggered() || (waited > timeout_ && !context.resources().foreground);
  });
  if (is_slow || !message) context.check_in("");
  if (message) return std::move(*message);
  if (const auto status = script_->ended()) explain_end(*status);
  if (context.run_abort().triggered()) throw Error("the job has been stopped");
  throw Error(fmt::format("{} has hung, or needs a longer script_timeout: {}() has been silent for {:g} s", name(),
                          function_, std::chrono::duration<double>(timeout_).count()));
}

void ServerScript::explain_end(const ExitStatus& status) {
  constexpr int most_kills = 10;
  const std::string what = fmt::format("{} {} before {}() had returned", name(), status.describe(), function_);
  if (status.signal != SIGKILL && status.signal != SIGTERM) throw Error(what + "; its output is in the job's log");
  if (++kills_ < most_kills) throw RoundInterrupted(what);
  throw Error(fmt::format("{}, {} times in a row; the server may lack the memory for it", what, most_kills));
}

void ServerScript::answer(const Message& request, const Payload& model, Context& context, const Serve& serve) {
  const std::string type = request.type();
  if (type == "save") return ScriptState().save(request, context);
  Json reply{{"type", type}};
  int descriptor = -1;
  try {
    if (type == "model")
      reply["size"] = write_tensors(request, widened(model).tensors);
    else if (type == "load")
      reply = ScriptState().load(request, &context);
    else if (type == "result")
      descriptor = results_.hand_over(request, reply);
    else if (serve)
      reply.update(serve(request));
  } catch (const InputError& error) {
    reply["error"] = error.what();
  }
  script_->send(0, reply, descriptor);
}

Payload with_values(const Payload& model, std::vector<Tensor> next, const std::string& script) {
  const auto bases = model.by_name();
  for (Tensor& tensor : next) {
    const Tensor& base = bases.contains(tensor.name()) ? *bases.at(tensor.name()) : tensor;
    // An integer has no room for a NaN, so the values are looked at before they are rounded too.
    const bool was_finite = finite_but_for(tensor, base);
    const bool is_rounded = tensor.dtype() != base.dtype();
    if (is_rounded) tensor = tensor.converted(base.dtype());
    if (!was_finite || (is_rounded && !finite_but_for(tensor, base)))
      throw Error(fmt::format("{} has made a model whose tensor \"{}\" holds a NaN, or a value beyond the range of {}",
                              script, tensor.name(), to_string(base.dtype())));
  }
  Payload made = model;
  made.tensors = std::move(next);
  return made;
}

}  // namespace muster::python
