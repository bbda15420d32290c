// A user's own torch::nn model and dataset reader.

#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/linear.h>

#include <muster/torch.hpp>

namespace muster::test {
namespace {

struct Network final : torch::nn::Module {
  at::Tensor forward(const at::Tensor& inputs) { return head(norm(inputs)); }

  torch::nn::BatchNorm1d norm = register_module("norm", torch::nn::BatchNorm1d(1));
  torch::nn::Linear head = register_module("head", torch::nn::Linear(1, 2));
};

class SignModel final : public TorchModel {
 public:
  torch::nn::AnyModule build(const DataSpec& /*data*/) const override {
    return torch::nn::AnyModule(std::make_shared<Network>());
  }
};

/// The numbers from -32 to 31, labelled by their sign.
class Numbers final : public Split {
 public:
  std::size_t size() const override { return 64; }
  std::vector<std::int64_t> classes() const override {
    std::vector<std::int64_t> labels(32, 0);
    labels.resize(64, 1);
    return labels;
  }
  Batch read(std::span<const std::int64_t> rows) const override {
    Batch batch{Tensor::zeros("x", DType::f32, {std::ssize(rows), 1}),
                Tensor::zeros("y", DType::i64, {std::ssize(rows)})};
    for (std::size_t i = 0; i < rows.size(); ++i) {
      batch.inputs.mutable_values<float>()[i] = static_cast<float>(rows[i] - 32);
      batch.labels.mutable_values<std::int64_t>()[i] = rows[i] / 32;
    }
    return batch;
  }
};

class Signs final : public Dataset {
 public:
  std::vector<std::string> splits() const override { return {"train", "test"}; }
  const Split& open(const std::string& /*split*/, const DataSpec& /*data*/) override { return numbers_; }

 private:
  Numbers numbers_;
};

}  // namespace
}  // namespace muster::test

MUSTER_PLUGIN(registry) {
  registry.add<muster::test::SignModel>("network.sign");
  registry.add<muster::test::Signs>("network.signs");
}
