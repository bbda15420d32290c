// What lies between a round and its aggregator: a narrow model's running values, and a model's infinities.

#include <cmath>

#include <muster/context.hpp>
#include <muster/update.hpp>

namespace muster {
namespace {

std::vector<double> all_values(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  tensor.read(0, values);
  return values;
}

/// What rounding took off `running`, wherever the model still has the value that it was rounded to.
Tensor remainder_of(const Tensor& running, const Tensor& model) {
  const Tensor unchanged = combine(running.converted(model.dtype()), model, [](std::span<double> values, auto now) {
    std::ranges::transform(values, now, values.begin(), [](double a, double b) { return a == b ? a : NAN; });
  });
  return combine(running, unchanged, [](std::span<double> values, auto rounded) {
    std::ranges::transform(values, rounded, values.begin(),
                           [](double a, double b) { return std::isfinite(b) ? a - b : 0; });
  });
}

/// Puts finite values in the places of one tensor's infinities, in the model and in the results. Returns the tensor's
/// infinities that are to stay, which are those that at least half of the results keep, among zeros.
Tensor set_infinities_aside(Tensor& base, std::vector<Result>& results) {
  const std::vector<double> given = all_values(base);
  std::vector<std::pair<Tensor*, bool>> sent;
  for (Result& result : results)
    for (Tensor& tensor : result.payload.tensors)
      if (tensor.name() == base.name() && tensor.shape() == base.shape())
        sent.emplace_back(&tensor, result.payload.kind == PayloadKind::weights);

  std::vector<std::size_t> replaced(given.size());
  std::vector<double> stand_ins = given;
  for (const auto& [tensor, is_weights] : sent) {
    const std::vector<double> values = is_weights ? all_values(*tensor) : std::vector<double>();
    for (std::size_t i = 0; i < values.size(); ++i)
      if (std::isinf(given[i]) && std::isfinite(values[i]) && replaced[i]++ == 0) stand_ins[i] = values[i];
  }
  std::vector<double> staying(given.size());
  for (std::size_t i = 0; i < given.size(); ++i)
    if (std::isinf(given[i]) && 2 * replaced[i] <= sent.size())
      std::tie(staying[i], stand_ins[i]) = std::pair(given[i], 0.0);

  for (const auto& [tensor, is_weights] : sent) {
    std::vector<double> values = all_values(*tensor);
    for (std::size_t i = 0; i < values.size(); ++i)
      if (std::isinf(given[i]) && (staying[i] != 0 || !is_weights || values[i] == given[i]))
        values[i] = is_weights ? stand_ins[i] : 0;
    tensor->write(0, values);
  }
  base.write(0, stand_ins);
  Tensor infinities = Tensor::allocate(base.name(), base.dtype(), base.shape());
  infinities.write(0, staying);
  return infinities;
}

}  // namespace

Payload widened(Payload payload) {
  for (Tensor& tensor : payload.tensors)
    if (is_narrow(tensor.dtype())) tensor = tensor.converted(DType::f32);
  return payload;
}

Payload step_in_f32(const Payload& model, Context& context, const std::string& key,
                    const std::function<Payload(const Payload&)>& step) {
  if (std::ranges::none_of(model.tensors, is_narrow, &Tensor::dtype)) return step(model);
  const Payload saved = context.load_state(key).value_or(Payload());
  const auto earlier = saved.by_name();
  const auto bases = model.by_name();
  Payload next = step(widened(model));
  Payload running;
  for (Tensor& tensor : next.tensors) {
    const auto base = bases.find(tensor.name());
    if (base == bases.end() || !is_narrow(base->second->dtype())) continue;
    tensor = tensor.converted(DType::f32);
    if (const auto before = earlier.find(tensor.name());
        before != earlier.end() && before->second->shape() == tensor.shape())
      tensor = combine(tensor, remainder_of(*before->second, *base->second), [](std::span<double> values, auto left) {
        std::ranges::transform(values, left, values.begin(), std::plus());
      });
    tensor = running.tensors.emplace_back(tensor).converted(base->second->dtype());
    if (!finite_but_for(tensor, *base->second))
      throw RoundFailed("the next value of tensor \"" + tensor.name() + "\" is not finite in " +
                        std::string(to_string(tensor.dtype())));
  }
  context.save_state(key, std::move(running));
  return next;
}

Payload aggregate_model(Aggregator& aggregator, const Payload& model, std::vector<Result> results, Context& context,
                        const std::string& key, bool may_be_infinite) {
  Payload finite = model;
  Payload infinities;
  for (Tensor& tensor : finite.tensors)
    if (may_be_infinite && !tensor.finite()) infinities.tensors.push_back(set_infinities_aside(tensor, results));
  const auto step = [&](const Payload& from) { return aggregator.aggregate(from, results, context); };
  Payload next = aggregator.takes_wide_model() ? step_in_f32(finite, context, key, step) : step(finite);
  const auto staying = infinities.by_name();
  for (Tensor& tensor : next.tensors)
    if (const auto own = staying.find(tensor.name()); own != staying.end())
      tensor = combine(tensor, *own->second, [](std::span<double> values, auto kept) {
        std::ranges::transform(values, kept, values.begin(),
                               [](double value, double infinity) { return infinity != 0 ? infinity : value; });
      });
  return next;
}

}  // namespace muster
