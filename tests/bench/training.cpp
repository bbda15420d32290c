#include <random>

#include <muster/testing.hpp>

#include "bench/figures.hpp"

namespace muster::bench {
namespace {

/// Writes random images into the folder, and gives a kit that has them as its dataset.
TestKit kit_with_images(const TemporaryFolder& folder, const std::string& model, int samples) {
  std::mt19937 random(samples);
  std::string pixels(static_cast<std::size_t>(samples) * 784, 0);
  std::string labels(samples, 0);
  std::ranges::generate(pixels, random);
  std::ranges::generate(labels, [&] { return random() % 10; });
  write_file(folder.path() / "x", test::idx_bytes({samples, 28, 28}, pixels));
  write_file(folder.path() / "y", test::idx_bytes({samples}, labels));
  return TestKit(
      {.model = model,
       .datasets = fmt::format("d: {{format: idx, train: {{images: {0}/x, labels: {0}/y}}}}", folder.path().string())});
}

void compare(const std::string& name, const std::string& model, int samples) {
  const TemporaryFolder folder;
  TestKit kit = kit_with_images(folder, model, samples);
  const Payload start{.tensors = kit.context().model().initial_weights(kit.context())};
  const double ours =
      samples / fastest(3, [&] {
        kit.execute("{type: torch.trainer, dataset: d, optimizer: {lr: 0.02, momentum: 0.9}}", "train", start);
      });
  show(name + ": torch.trainer", ours, "samples/s");
  double best = 0;
  for (const test::Json theirs = ask_peer({"train", name, folder.path()});
       const auto& [layout, speed] : theirs.items()) {
    show(fmt::format("{}: Python, {}", name, layout), speed, "samples/s");
    best = std::max<double>(best, speed);
  }
  reach(name + ": over Python's faster layout", ours / best, "x", 1);
}

void compare_private(const std::string& name, const std::string& model, int steps, double target) {
  const TemporaryFolder folder;
  TestKit kit = kit_with_images(folder, model, 8192);
  const Payload start{.tensors = kit.context().model().initial_weights(kit.context())};
  const std::string trainer = fmt::format(
      "{{type: torch.trainer, dataset: d, steps: {}, batch_size: 256, optimizer: {{lr: 0.02, "
      "momentum: 0.9}}, dp_sgd: {{clip: 1, noise_multiplier: 1}}}}",
      steps);
  const double ours = 1000 * fastest(3, [&] { kit.execute(trainer, "train", start); }) / steps;
  show(name + ": a private step of torch.trainer", ours, "ms");
  double best = HUGE_VAL;
  for (const test::Json theirs = ask_peer({"private_step", name, folder.path(), std::to_string(steps)});
       const auto& [mode, milliseconds] : theirs.items()) {
    show(fmt::format("{}: Opacus, {}", name, mode), milliseconds, "ms");
    best = std::min<double>(best, milliseconds);
  }
  reach(name + ": speed over Opacus's faster mode", best / ours, "x", target);
}

}  // namespace

void private_training() {
  compare_private("mlp", "{type: torch.mlp, layers: [784, 200, 10]}", 64, 2);
  compare_private("cnn", "{type: torch.cnn}", 8, 1.3);
}

void training() {
  compare("mlp", "{type: torch.mlp, layers: [784, 200, 10]}", 60'000);
  compare("cnn", "{type: torch.cnn}", 9600);
}

}  // namespace muster::bench
