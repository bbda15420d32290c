#include "lent_results.hpp"

#include <muster/safetensors.hpp>
#include <muster/update.hpp>

#include "scripts/script_values.hpp"
#include "scripts/shared_tensors.hpp"

namespace muster::python {
namespace {

/// `result` as whole weights of the widened `base`, followed by the tensors that `base` does not have.
Payload as_weights(const Payload& base, const Payload& result) {
  if (result.kind != PayloadKind::weights && result.kind != PayloadKind::weight_diff) return widened(result);
  const auto known = base.by_name();
  Payload own = widened(result);
  const auto others =
      std::ranges::stable_partition(own.tensors, [&](const Tensor& tensor) { return known.contains(tensor.name()); });
  const std::vector<Tensor> extra(others.begin(), others.end());
  own.tensors.erase(others.begin(), others.end());
  Payload weights = apply_update(base, own);
  weights.tensors.insert(weights.tensors.end(), extra.begin(), extra.end());
  return weights;
}

}  // namespace

Json LentResults::add(Result result, Payload task_data, std::optional<std::int64_t> after) {
  const Payload& payload = result.payload;
  Json told{{"number", ++count_},
            {"site", result.site},
            {"samples", payload.samples},
            {"weight", payload.weight_in_mean()},
            {"metrics", json_of(payload.metrics)},
            {"meta", json_of(payload.meta)},
            {"withheld", payload.withheld}};
  lent_.emplace(count_, Lent{std::move(result), std::move(task_data), after});
  return told;
}

const LentResults::Lent& LentResults::find(std::int64_t number) const {
  if (number <= expired_)
    throw InputError("a result can be read only in its own round; keep what you need of it in the round's state");
  return lent_.at(number);
}

bool LentResults::answer_the_same(std::int64_t one, std::int64_t other) const {
  const auto same = [](const Tensor& a, const Tensor& b) { return a.bytes().same_as(b.bytes()); };
  return !find(one).after && !find(other).after &&
         std::ranges::equal(task_data(one).tensors, task_data(other).tensors, same);
}

std::vector<Result> LentResults::results(const std::vector<std::int64_t>& numbers) const {
  std::vector<Result> chosen;
  chosen.reserve(numbers.size());
  for (const std::int64_t number : numbers) chosen.push_back(result(number));
  return chosen;
}

std::vector<Tensor> LentResults::tensors_of(std::int64_t number) const {
  std::vector<const Lent*> chain{&find(number)};
  while (const auto before = chain.back()->after) chain.push_back(&find(*before));
  Payload weights = widened(chain.back()->task_data);
  for (; !chain.empty(); chain.pop_back()) weights = as_weights(weights, chain.back()->result.payload);
  return std::move(weights.tensors);
}

int LentResults::hand_over(const Message& request, Json& reply) const {
  const std::vector<Tensor> tensors = tensors_of(request.body.at("number"));
  const int file = tensors.empty() ? -1 : tensors.front().bytes().place().value_or(Bytes::Place()).descriptor;
  Json offsets;
  const auto sent = result(request.body.at("number")).payload.by_name();
  for (const Tensor& tensor : tensors) {
    // Only the result's own bytes last while the script holds them. The room of any others is soon used again.
    const bool lasts = sent.contains(tensor.name()) && sent.at(tensor.name())->bytes().same_as(tensor.bytes());
    const auto place = lasts ? tensor.bytes().place() : std::nullopt;
    if (place && place->descriptor == file && place->offset % size_of(tensor.dtype()) == 0)
      offsets[tensor.name()] = place->offset;
  }
  if (file < 0 || offsets.size() < tensors.size()) {
    reply["size"] = write_tensors(request, tensors);
    return -1;
  }
  constexpr std::size_t length_bytes = 8;
  reply.update({{"descriptor", true},
                {"header", Json::parse(safetensors_parts(tensors).front().text().substr(length_bytes))},
                {"offsets", offsets}});
  return file;
}

void LentResults::keep_only(const std::vector<std::int64_t>& mapped) {
  expired_ = count_;
  std::erase_if(lent_, [&](const auto& entry) { return std::ranges::count(mapped, entry.first) == 0; });
}

}  // namespace muster::python
