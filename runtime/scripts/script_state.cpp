#include "scripts/script_state.hpp"

#include "scripts/shared_tensors.hpp"

namespace muster::python {
namespace {

std::string key_of(const std::string& part) { return "script " + part; }

/// Tells one saving from another. 0 if nothing has been saved.
std::int64_t id_of(const Payload& state) { return state.meta.empty() ? 0 : get<std::int64_t>(state.meta, "id"); }

}  // namespace

Json ScriptState::load(const Message& request, Context* context) {
  const std::string part = request.body.at("part");
  const bool is_new = !parts_.contains(part);
  Held& held = parts_[part];

  const Payload state = context != nullptr ? context->load_state(key_of(part)).value_or(Payload()) : held.state;
  if (request.rank == 0 || is_new) {
    held.state = state;
    held.loaded_in_this_task = in_task_;
  }
  const bool is_news = id_of(state) != 0 && request.body.at("has") != id_of(state);
  return {{"type", "load"}, {"id", id_of(state)}, {"size", is_news ? write_tensors(request, state.tensors) : 0}};
}

void ScriptState::save(const Message& message, Context& context) {
  const std::string part = message.body.at("part");
  parts_[part].state = {.tensors = read_tensors(message), .meta = {{"id", message.body.at("id").get<std::int64_t>()}}};
  context.save_state(key_of(part), parts_[part].state);
}

void ScriptState::end_task() {
  // In its first task, a script that loads only once looks like one that always does.
  for (auto& [part, held] : parts_)
    held.loads_in_each_task = std::exchange(held.loaded_in_this_task, false) && !first_task_;
  in_task_ = first_task_ = false;
}

bool ScriptState::is_stale(Context& context) const {
  return std::ranges::any_of(parts_, [&](const auto& entry) {
    const auto& [part, held] = entry;
    return !held.loads_in_each_task && id_of(held.state) != id_of(context.load_state(key_of(part)).value_or(Payload()));
  });
}

}  // namespace muster::python
