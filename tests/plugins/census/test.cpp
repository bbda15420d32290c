// The controller sees under the kit what it would see under masks. The argument is the plugin's file.

#include <muster/controller_kit.hpp>

namespace {

muster::ScriptedSite counting(const char* name, std::int64_t count) {
  return {.name = name, .answer = [count](const muster::TaskInfo&, const muster::Payload&) {
            return muster::Payload{.kind = muster::PayloadKind::custom,
                                   .tensors = {muster::Tensor::of<std::int64_t>("count", {count})}};
          }};
}

}  // namespace

int main(int /*count*/, char** arguments) {
  muster::ControllerKit kit({.plugins = {arguments[1]},
                             .controller = "{type: census.total, secure_aggregation: {threshold: 3}}",
                             .sites = {counting("a", 1), counting("b", 20), counting("c", 300)}});
  kit.run();
  return kit.metrics().at("census").at("total") == 321 ? 0 : 1;
}
