// What one hostile site can do by itself, for experiments.

#include <random>

#include "filters.hpp"

namespace muster::filters {
namespace {

constexpr double nan = std::numeric_limits<double>::quiet_NaN();

/// Changes the floating values of a result's difference from the model.
class UpdateAttack : public Filter {
 public:
  bool works_at(FilterPoint point) const final {
    return point == FilterPoint::result_leaving_site || point == FilterPoint::result_reaching_server;
  }

  Payload process(Payload payload, Context& context) final {
    if (!holds_model(payload)) return payload;
    payload = to_difference(*context.task_data(), std::move(payload));
    for (Tensor& tensor : payload.tensors) {
      if (!is_floating(tensor.dtype())) continue;
      std::mt19937_64 random(context.seed("attack " + tensor.name()));
      std::vector<double> values(tensor.size());
      tensor.read(0, values);
      spoil(values, random);
      tensor.write(0, values);
    }
    return payload;
  }

 private:
  virtual void spoil(std::span<double> update, std::mt19937_64& random) const = 0;
};

class SignFlip final : public UpdateAttack {
 public:
  explicit SignFlip(Options& options) : scale_(options.get("scale", 1.0, "the update is multiplied by minus this")) {}

 private:
  void spoil(std::span<double> update, std::mt19937_64& /*random*/) const override {
    for (double& value : update) value *= -scale_;
  }
  double scale_;
};

class Gaussian final : public UpdateAttack {
 public:
  explicit Gaussian(Options& options) : sigma_(options.get("sigma", 1.0, "the noise's deviation", above(0))) {}

 private:
  void spoil(std::span<double> update, std::mt19937_64& random) const override {
    std::normal_distribution<double> noise(0, sigma_);
    for (double& value : update) value = noise(random);
  }
  double sigma_;
};

class Nan final : public UpdateAttack {
  void spoil(std::span<double> update, std::mt19937_64& /*random*/) const override { std::ranges::fill(update, nan); }
};

class LossyLink final : public UpdateAttack {
 public:
  explicit LossyLink(Options& options)
      : loss_(options.get("loss", 0.1, "the chance that a chunk is lost", {.min = 0, .max = 1})),
        chunk_(
            options.get<std::size_t>("chunk", 350, "values in a chunk, as in one datagram", {.min = 1, .max = 1e9})) {}

 private:
  void spoil(std::span<double> update, std::mt19937_64& random) const override {
    for (std::size_t first = 0; first < update.size(); first += chunk_)
      if (std::bernoulli_distribution(loss_)(random))
        std::ranges::fill(update.subspan(first, std::min(chunk_, update.size() - first)), nan);
  }
  double loss_;
  std::size_t chunk_;
};

/// Leaves payloads alone, and sets a property by which torch.trainer spoils its batches.
class DataAttack : public Filter {
 public:
  bool works_at(FilterPoint point) const final {
    return point == FilterPoint::data_reaching_site || point == FilterPoint::result_leaving_site;
  }
  void on_event(Event event, Context& context) final {
    if (event == Event::before_task_execution) context.set(property_, value_);
  }
  Payload process(Payload payload, Context& /*context*/) final { return payload; }

 protected:
  DataAttack(std::string property, double value) : property_(std::move(property)), value_(value) {}

 private:
  std::string property_;
  double value_;
};

struct LabelFlip final : DataAttack {
  LabelFlip() : DataAttack("attack.label_flip", 1) {}
};

struct CorruptInput final : DataAttack {
  explicit CorruptInput(Options& options)
      : DataAttack("attack.corrupt_input", options.get("factor", 100.0, "inputs are multiplied by this")) {}
};

}  // namespace

void add_attacks(Registry& registry) {
  registry.add<SignFlip>("attack.sign_flip", "For experiments: sends the update times minus a scale.");
  registry.add<Gaussian>("attack.gaussian", "For experiments: sends noise in place of the update.");
  registry.add<Nan>("attack.nan", "For experiments: sends NaN in place of the update.");
  registry.add<LossyLink>("attack.lossy_link", "For experiments: turns random chunks of the update into NaN.");
  registry.add<LabelFlip>("attack.label_flip", "For experiments: torch.trainer learns class C-1-y for class y.");
  registry.add<CorruptInput>("attack.corrupt_input",
                             "For experiments: torch.trainer learns from magnified inputs with shuffled labels.");
}

}  // namespace muster::filters
