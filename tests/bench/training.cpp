#include <random>

#include <muster/testing.hpp>

#include "bench/figures.hpp"

namespace muster::bench {
namespace {

void compare(const std::string& name, const std::string& model, int samples) {
  const TemporaryFolder folder;
  std::mt19937 random(samples);
  std::string pixels(static_cast<std::size_t>(samples) * 784, 0);
  std::string labels(samples, 0);
  std::ranges::generate(pixels, random);
  std::ranges::generate(labels, [&] { return random() % 10; });
  write_file(folder.path() / "x", test::idx_bytes({samples, 28, 28}, pixels));
  write_file(folder.path() / "y", test::idx_bytes({samples}, labels));
  TestKit kit(
      {.model = model,
       .datasets = fmt::format("d: {{format: idx, train: {{images: {0}/x, labels: {0}/y}}}}", folder.path().string())});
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

}  // namespace

void training() {
  compare("mlp", "{type: torch.mlp, layers: [784, 200, 10]}", 60'000);
  compare("cnn", "{type: torch.cnn}", 9600);
}

}  // namespace muster::bench
