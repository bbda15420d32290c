#include "loss.hpp"

#include <ATen/TensorOperators.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/from_blob.h>
#include <ATen/ops/log_sigmoid.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/zeros.h>
#include <ATen/ops/zeros_like.h>
#include <fmt/format.h>

namespace muster::torch_module {
namespace {

/// Keeps a batch in which nothing counts from dividing by zero.
constexpr double least_weight = 1e-30;

template <class T>
at::Tensor beside(const at::Tensor& other, std::span<const T> values, at::IntArrayRef shape) {
  return at::from_blob(const_cast<T*>(values.data()), shape, at::dtype<T>())
      .to(other.device(), c10::CppTypeToScalarType<T>::value, false, true);
}

double total_of(const at::Tensor& weights, bool by_count) {
  return by_count ? static_cast<double>(weights.numel()) : weights.sum().item<double>();
}

void check_classes(const at::Tensor& scores, const Tensor& labels, const DataSpec& data) {
  const bool masks = labels.shape().size() == 3;
  if (data.problem != "auto" && masks != (data.problem == "segmentation"))
    throw Error(fmt::format("the problem is {}, but the dataset has {}", data.problem, masks ? "masks" : "no masks"));
  Shape shape = scores.sizes().vec();
  if (shape.size() > 1) shape.erase(shape.begin() + 1);
  if (scores.dim() < 2 || shape != labels.shape())
    throw Error(fmt::format(
        "the model gives outputs of shape {} for labels of shape {}; it must score each class along dimension 1{}",
        to_string(scores.sizes().vec()), to_string(labels.shape()), masks ? ", as torch.unet does" : ""));
  if (scores.size(1) < 2)
    throw Error("the model has one output; give it one for each class, or set \"problem: regression\"");
  if (!data.classes.empty() && scores.size(1) != std::ssize(data.classes))
    throw Error(
        fmt::format("the model has {} outputs, but the job lists {} classes", scores.size(1), data.classes.size()));
  const auto [least, most] = std::ranges::minmax(labels.values<std::int64_t>());
  if (least < ignored_label || most >= scores.size(1))
    throw Error(fmt::format("the dataset has a label outside the model's {} classes", scores.size(1)));
}

}  // namespace

Loss::Loss(Options& options) {
  options.choice("problem", {"auto", "classification", "regression", "segmentation", "multilabel"},
                 "what labels are, for the whole job; auto takes them for classes or masks");
  const std::vector<std::string> names{"auto", "cross_entropy", "focal", "dice", "mse"};
  const char* help =
      "cross_entropy, focal, dice or mse, or their weights in a sum; by default cross_entropy, or mse for a regression";
  if (options.is_mapping("loss")) {
    Options& sum = options.section("loss", help);
    for (const std::string& name : std::span(names).subspan(1))
      if (const auto weight = sum.optional<double>(name, "this loss's weight in the sum", at_least(0)))
        terms_[name] = *weight;
    if (!sum.keys().empty() && !terms_.empty() &&
        std::ranges::all_of(terms_, [](const auto& term) { return term.second == 0; }))
      options.reject("loss", "\"loss\" needs a weight above 0");
  } else if (const std::string name = options.choice("loss", names, help); name != "auto") {
    terms_[name] = 1;
  }
  gamma_ = options.get("focal_gamma", 2.0, "the focal loss's exponent", at_least(0));
  class_weights_ = options.get<std::vector<float>>("class_weights", {}, "each class's weight in the loss", at_least(0));
}

at::Tensor Loss::sum_of_rows(const at::Tensor& outputs, const Batch& batch, const DataSpec& data) const {
  if (share("dice") > 0 && batch.labels.shape().size() != 3)
    throw InputError("without masks, the loss dice mixes a batch's records; with dp_sgd, use cross_entropy or focal");
  return of(outputs, batch, data, true).value * outputs.size(0);
}

Loss::Mean Loss::of(const at::Tensor& outputs, const Batch& batch, const DataSpec& data, bool by_count) const {
  const Shape& shape = batch.labels.shape();
  Shape along(shape.size(), 1);
  along[0] = shape[0];
  const at::Tensor weights = batch.weights.empty() ? at::Tensor() : beside<float>(outputs, batch.weights, along);
  if (data.regression())
    return of_values(outputs, beside(outputs, batch.labels.values<float>(), shape), weights, by_count);
  if (data.multilabel()) {
    if (batch.labels.dtype() != DType::f32)
      throw Error("the problem is multilabel, but the dataset has one class for each sample");
    return of_findings(outputs, beside(outputs, batch.labels.values<float>(), shape), weights, by_count);
  }
  check_classes(outputs, batch.labels, data);
  const at::Tensor labels = beside(outputs, batch.labels.values<std::int64_t>(), shape);
  if (!terms_.empty() || weights.defined() || !class_weights_.empty() ||
      std::ranges::min(batch.labels.values<std::int64_t>()) < 0)
    return of_classes(outputs, labels, weights, by_count);
  return {at::cross_entropy_loss(outputs, labels), static_cast<double>(labels.numel())};
}

Rows Loss::counted(const Batch& batch, const Rows& rows, const DataSpec& data) const {
  const auto has_finding = [&](std::size_t sample) {
    const std::size_t count = batch.labels.size() / rows.size();
    return std::ranges::max(batch.labels.values<float>().subspan(sample * count, count)) >= 0;
  };
  const auto labels =
      batch.labels.dtype() == DType::i64 ? batch.labels.values<std::int64_t>() : std::span<const std::int64_t>();
  const std::size_t width = labels.size() / rows.size();
  const auto weighs = [this](std::int64_t label) {
    return label >= 0 && (label >= std::ssize(class_weights_) || class_weights_[label] > 0);
  };
  Rows kept;
  for (std::size_t i = 0; i < rows.size(); ++i)
    if ((batch.weights.empty() || batch.weights[i] > 0) && (!data.multilabel() || has_finding(i)) &&
        (labels.empty() || std::ranges::any_of(labels.subspan(i * width, width), weighs)))
      kept.push_back(rows[i]);
  return kept;
}

Loss::Mean Loss::of_values(const at::Tensor& outputs, const at::Tensor& targets, const at::Tensor& weights,
                           bool by_count) const {
  if (terms_.size() > terms_.count("mse") || !class_weights_.empty())
    throw Error("a regression takes only the loss mse, and no class weights");
  if (outputs.numel() != targets.numel())
    throw Error(fmt::format("the model gives outputs of shape {}, but the dataset's targets have shape {}",
                            to_string(outputs.sizes().vec()), to_string(targets.sizes().vec())));
  const at::Tensor counts = (weights.defined() ? weights : at::ones({1}, targets.options())).expand_as(targets);
  const double total = total_of(counts, by_count);
  const at::Tensor squares = (outputs.reshape_as(targets) - targets).square();
  return {(squares * counts).sum() * ((terms_.empty() ? 1 : share("mse")) / std::max(total, least_weight)), total};
}

Loss::Mean Loss::of_findings(const at::Tensor& scores, const at::Tensor& labels, const at::Tensor& sample_weights,
                             bool by_count) const {
  const std::int64_t classes = labels.size(1);
  if (share("dice") > 0 || share("mse") > 0)
    throw Error("a multilabel problem takes only the losses cross_entropy and focal");
  if (scores.sizes() != labels.sizes())
    throw Error(fmt::format("the model gives outputs of shape {}, but it needs one for each of the {} findings",
                            to_string(scores.sizes().vec()), classes));
  at::Tensor weights = labels.ge(0).to(scores.scalar_type());
  if (sample_weights.defined()) weights = weights * sample_weights;
  const double total = total_of(weights, by_count);
  const at::Tensor present = labels.clamp_min(0);
  const at::Tensor surprise = -at::log_sigmoid(scores * ((present * 2) - 1));
  // As PyTorch's pos_weight does, a class's weight goes to the samples that have it.
  const at::Tensor by_label = (present * (class_weights_for(scores, classes) - 1)) + 1;
  return {(of_surprise(surprise) * by_label * weights).sum() / std::max(total, least_weight), total};
}

at::Tensor Loss::class_weights_for(const at::Tensor& scores, std::int64_t classes) const {
  if (!class_weights_.empty() && std::ssize(class_weights_) != classes)
    throw Error(fmt::format("there are {} class weights for {} classes", class_weights_.size(), classes));
  return class_weights_.empty() ? at::ones({classes}, scores.options())
                                : beside<float>(scores, class_weights_, {classes});
}

at::Tensor Loss::of_surprise(const at::Tensor& surprise) const {
  const at::Tensor each = surprise * (terms_.empty() ? 1 : share("cross_entropy"));
  // Below an exponent of 1, the slope at a certain answer would be infinite.
  return share("focal") > 0 ? each + (surprise * (-(-surprise).expm1()).clamp_min(1e-12).pow(gamma_) * share("focal"))
                            : each;
}

Loss::Mean Loss::of_classes(const at::Tensor& scores, const at::Tensor& labels, const at::Tensor& sample_weights,
                            bool by_count) const {
  const at::Tensor by_class = class_weights_for(scores, scores.size(1));
  const at::Tensor known = labels.clamp_min(0);
  at::Tensor counted = labels.ge(0).to(scores.scalar_type());
  if (sample_weights.defined()) counted = counted * sample_weights;
  const at::Tensor weights = counted * by_class.take(known);
  const double total = total_of(weights, by_count);

  const at::Tensor logs = scores.log_softmax(1);
  at::Tensor each = of_surprise(-logs.gather(1, known.unsqueeze(1)).squeeze(1));
  at::Tensor overlap = at::zeros({}, scores.options());
  if (share("dice") > 0 || share("mse") > 0) {
    const at::Tensor chances = logs.exp();
    const at::Tensor truth = at::zeros_like(chances).scatter_(1, known.unsqueeze(1), 1);
    if (share("mse") > 0) each = each + ((chances - truth).square().mean(1) * share("mse"));
    // Dice is over each mask's pixels, or with no masks over the batch.
    const std::vector<std::int64_t> over =
        labels.dim() == 3 ? std::vector<std::int64_t>{2, 3} : std::vector<std::int64_t>{0};
    const at::Tensor within = counted.unsqueeze(1);
    const at::Tensor dice =
        (((chances * truth * within).sum(over) * 2) + 1) / (((chances + truth) * within).sum(over) + 1);
    overlap = ((1 - dice) * by_class).sum(-1).mean() / by_class.sum().clamp_min(least_weight) * share("dice");
  }
  return {((each * weights).sum() / std::max(total, least_weight)) + overlap, total};
}

}  // namespace muster::torch_module
