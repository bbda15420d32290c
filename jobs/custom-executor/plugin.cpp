// An executor that fits a line by gradient descent. The model is one tensor: the slope and the intercept.

#include <functional>
#include <random>

#include <muster/plugin.hpp>

namespace {

class Line final : public muster::Executor {
 public:
  explicit Line(muster::Options& options)
      : steps_(options.get("steps", 20, "gradient steps in a round", muster::at_least(1))),
        rate_(options.required<float>("lr", "the learning rate", muster::above(0))) {}

  muster::Payload execute(const std::string& /*task*/, muster::Payload model, muster::Context& context,
                          const muster::AbortSignal& abort) override {
    const std::vector<Point> points = measure(context.site());
    const auto count = static_cast<float>(points.size());
    const std::span<float> line = model.tensors.at(0).mutable_values<float>();
    if (line.size() != 2) throw muster::Error("the model must have two values");
    for (int step = 0; step < steps_ && !abort.triggered(); ++step) {
      float slope = 0;
      float intercept = 0;
      float loss = 0;
      for (const auto [x, y] : points) {
        const float error = (line[0] * x) + line[1] - y;
        slope += 2 * error * x / count;
        intercept += 2 * error / count;
        loss += error * error / count;
      }
      line[0] -= rate_ * slope;
      line[1] -= rate_ * intercept;
      model.metrics["loss"] = loss;
    }
    model.samples = std::ssize(points);
    return model;
  }

 private:
  using Point = std::pair<float, float>;

  /// Stands in for data that only this site has. Real data comes from context.dataset(name).
  static std::vector<Point> measure(const std::string& site) {
    std::mt19937_64 random(std::hash<std::string>()(site));
    std::normal_distribution<float> normal;
    std::vector<Point> points(200);
    for (auto& [x, y] : points) x = normal(random), y = (3 * x) + 2 + (0.1F * normal(random));
    return points;
  }

  int steps_;
  float rate_;
};

}  // namespace

MUSTER_PLUGIN(registry) { registry.add<Line>("example.line", "Fits a line to the site's points."); }
