#include <fmt/format.h>
#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "filters.hpp"

namespace muster::filters {
namespace {

class Exclude final : public Filter {
 public:
  explicit Exclude(Options& options)
      : patterns_(options.required<std::vector<std::string>>("tensors", "the tensors to hold back, as names or globs")),
        must_match_(
            options.get("must_match", true,
                        "fails the task if a pattern fits no tensor, since a misspelt one would hold nothing back")),
        state_key_(fmt::format("{}{}", local_layers_key, patterns_)) {}

  /// On task data at a site it would only take from the executor what the site already has.
  bool works_at(FilterPoint point) const override { return point != FilterPoint::data_reaching_site; }

  /// The executor starts from the site's own values, not from the server's, which it has never contributed to.
  void on_event(Event event, Context& context) override {
    if (event != Event::before_task_execution || context.payload()->kind != PayloadKind::weights) return;
    if (const auto own = context.load_state(state_key_)) *context.payload() = apply_update(*context.payload(), *own);
  }

  Payload process(Payload payload, Context& context) override {
    if (must_match_ && holds_model(payload)) check_patterns(payload);
    Payload held{.kind = payload.kind};
    for (Tensor& tensor : std::exchange(payload.tensors, {})) {
      const bool excluded = excludes(tensor);
      if (excluded) payload.withheld.push_back(tensor.name());
      (excluded ? held : payload).tensors.push_back(std::move(tensor));
    }
    if (!context.on_server() && holds_model(held) && !held.tensors.empty()) keep(held, context);
    return payload;
  }

 private:
  /// A control variate reveals its tensor's update, so it stays with it.
  bool excludes(const Tensor& tensor) const {
    const std::string& name = tensor.name();
    return matches_any(patterns_, name.starts_with(control_prefix) ? name.substr(control_prefix.size()) : name);
  }

  void check_patterns(const Payload& payload) const {
    std::vector<std::string> names = payload.withheld;
    for (const Tensor& tensor : payload.tensors) names.push_back(tensor.name());
    for (const std::string& pattern : patterns_)
      if (std::ranges::none_of(names, [&](const std::string& name) { return matches_any({pattern}, name); }))
        throw Error(fmt::format("exclude: \"{}\" fits no tensor{}", pattern, suggest(pattern, names)));
  }

  void keep(const Payload& held, Context& context) const {
    if (held.kind == PayloadKind::weights) return context.save_state(state_key_, held);
    Payload before = context.load_state(state_key_).value_or(Payload{.tensors = context.task_data()->tensors});
    std::erase_if(before.tensors, [&](const Tensor& tensor) { return !excludes(tensor); });
    context.save_state(state_key_, apply_update(before, held));
  }

  std::vector<std::string> patterns_;
  bool must_match_;
  std::string state_key_;
};

}  // namespace

void add_exclude(Registry& registry) {
  registry.add<Exclude>(
      "exclude", "Holds tensors back. On a site's results, the site keeps its own values of them from round to round.",
      {.keeps_local_layers = true});
}

}  // namespace muster::filters
