// Runs each component by itself, with a fake context and no server. The argument is the plugin's file.

#include <iostream>

#include <muster/testing.hpp>

namespace {

bool expect(const char* what, const muster::Payload& payload, const std::vector<float>& values) {
  const bool passed = std::ranges::equal(payload.at("w").values<float>(), values);
  std::cout << (passed ? "passed: " : "FAILED: ") << what << '\n';
  return passed;
}

}  // namespace

int main(int count, char** arguments) {
  muster::TestKit::Setup setup;
  setup.plugins.assign(arguments + 1, arguments + count);
  muster::TestKit kit(setup);
  muster::Payload model;
  model.tensors = {muster::Tensor::of<float>("w", {-4, 0, 4})};

  const bool approaches = expect("the executor goes half of the way",
                                 kit.execute("{type: acme.approach, target: 8}", "train", model), {2, 4, 6});
  const bool clamps =
      expect("the filter limits both signs",
             kit.filter("{type: acme.clamp, limit: 1}", /*payload=*/model, /*received=*/model), {-1, 0, 1});
  return approaches && clamps ? 0 : 1;
}
