#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>
#include <muster/update.hpp>

#include "core/tensor/sparse_rows.hpp"

namespace muster {
namespace {

/// Calls `visit` with the index of each block's first value, and the two tensors' values in it.
template <class Visit>
void each_pair_of_blocks(const Tensor& values, const Tensor& other, Visit visit) {
  if (values.shape() != other.shape())
    throw Error(fmt::format("tensor \"{}\" has shape {}, but the model's has {}", values.name(),
                            to_string(values.shape()), to_string(other.shape())));
  const std::size_t block = std::min<std::size_t>(values.size(), 16384);
  std::vector<double> left(block);
  std::vector<double> right(block);
  for (std::size_t at = 0; at < values.size(); at += block) {
    left.resize(std::min(block, values.size() - at));
    right.resize(left.size());
    values.read(at, left);
    other.read(at, right);
    visit(at, std::span(left), std::span<const double>(right));
  }
}

/// Calls `visit` with each floating tensor of `result` and the model's tensor of the same name.
template <class Result, class Visit>
void each_floating(const Payload& model, Result& result, Visit visit) {
  if (result.kind == PayloadKind::metrics || result.kind == PayloadKind::custom)
    throw Error(fmt::format("expected weights or differences, but got a {} payload", to_string(result.kind)));
  const auto index = model.by_name();
  for (auto& tensor : result.tensors) {
    if (!is_floating(tensor.dtype())) continue;
    const auto base = index.find(tensor.name());
    if (base == index.end()) throw Error(fmt::format("tensor \"{}\" is not in the model", tensor.name()));
    // A difference is never combined with the model's values, so some rows of one can stand in for the model's.
    visit(tensor, result.rows.contains(tensor.name()) ? tensor : *base->second);
  }
}

template <class Formula>
void rewrite(const Payload& model, Payload& result, Formula formula) {
  each_floating(model, result, [&](Tensor& tensor, const Tensor& base) {
    tensor = combine(tensor, base, [&](std::span<double> values, std::span<const double> other) {
      std::ranges::transform(values, other, values.begin(), formula);
    });
  });
}

Tensor difference(const Tensor& tensor, const Tensor& base) {
  bool replaced = false;
  Tensor changes = combine(tensor, base, [&](std::span<double> values, std::span<const double> other) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      replaced |= std::isinf(other[i]) && values[i] != other[i];
      values[i] = values[i] == other[i] ? 0 : values[i] - other[i];
    }
  });
  if (replaced)
    throw Error(fmt::format(
        "tensor \"{}\" has a number where the model has an infinity, and no difference can say that, as masks and "
        "compression need; start the model with finite values there, or exclude the tensor",
        tensor.name()));
  return changes;
}

bool is_variance(const std::string& name) {
  return is_usual_buffer(name) && matches_any({"*var", "*moving_variance*", "*#3"}, name);
}

}  // namespace

const std::vector<std::string>& usual_buffers() {
  static const std::vector<std::string> globs{"*running_mean",     "*running_var",  "*moving_mean*",
                                              "*moving_variance*", "*batch_stats*", "*batch_normalization*#[23]"};
  return globs;
}

std::vector<std::string> Model::buffers(Context& /*context*/) { return usual_buffers(); }

bool is_usual_buffer(const std::string& name) { return matches_any(usual_buffers(), name); }

bool finite_but_for(const Tensor& values, const Tensor& base) {
  if (values.finite()) return true;
  bool fine = values.shape() == base.shape();
  if (fine)
    each_pair_of_blocks(values, base, [&](std::size_t, std::span<double> own, std::span<const double> other) {
      for (std::size_t i = 0; i < own.size(); ++i) fine &= std::isfinite(own[i]) || own[i] == other[i];
    });
  return fine;
}

Tensor combine(const Tensor& values, const Tensor& other, const Combination& combination) {
  Tensor combined = Tensor::allocate(values.name(), values.dtype(), values.shape());
  each_pair_of_blocks(values, other, [&](std::size_t at, std::span<double> left, std::span<const double> right) {
    combination(left, right);
    combined.write(at, left);
  });
  return combined;
}

Payload apply_update(const Payload& model, const Payload& result) {
  Payload weights = to_dense(model, result);
  if (result.kind != PayloadKind::weights) rewrite(model, weights, std::plus());
  const auto index = weights.by_name();
  Payload next = model;
  for (Tensor& tensor : next.tensors)
    if (const auto found = index.find(tensor.name()); found != index.end()) tensor = *found->second;
  return next;
}

Payload to_difference(const Payload& model, Payload result) {
  if (result.kind == PayloadKind::sparse_diff) return to_dense(model, std::move(result));
  if (result.kind != PayloadKind::weight_diff)
    each_floating(model, result, [](Tensor& tensor, const Tensor& base) { tensor = difference(tensor, base); });
  result.kind = PayloadKind::weight_diff;
  return result;
}

bool mend_variances(const Payload& model, std::vector<Tensor>& next) {
  bool any = false;
  for (Tensor& tensor : next) {
    const Tensor* before = is_variance(tensor.name()) ? model.find(tensor.name()) : nullptr;
    if (before == nullptr || !is_floating(tensor.dtype())) continue;
    bool negative = false;
    Tensor mended = combine(tensor, *before, [&](std::span<double> values, std::span<const double> earlier) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        negative = negative || values[i] < 0;
        if (values[i] < 0) values[i] = earlier[i] < 0 ? 1 : earlier[i];
      }
    });
    if (negative) tensor = std::move(mended);
    any = any || negative;
  }
  return any;
}

double update_norm(const Payload& model, const Payload& result) {
  const bool is_difference = result.kind != PayloadKind::weights;
  double squares = 0;
  each_floating(model, result, [&](const Tensor& tensor, const Tensor& base) {
    each_pair_of_blocks(tensor, base, [&](std::size_t, std::span<double> values, std::span<const double> other) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        const double change = is_difference ? values[i] : std::isinf(other[i]) ? 0 : values[i] - other[i];
        squares += change * change;
      }
    });
  });
  return std::sqrt(squares);
}

Payload scale_update(const Payload& model, Payload result, double factor) {
  if (result.kind != PayloadKind::weights)
    rewrite(model, result, [factor](double change, double) { return change * factor; });
  else
    rewrite(model, result, [factor](double value, double base) {
      return std::isinf(base) ? value : base + ((value - base) * factor);
    });
  return result;
}

}  // namespace muster
