#include "testing/open_sum.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>
#include <muster/update.hpp>

namespace muster {
namespace {

class OpenSum final : public ServerProtocol {
 public:
  explicit OpenSum(std::optional<SecureAggregation> terms) : terms_(terms) {}

  void send(OutgoingTask& task) const override {
    if (task.masked) model_.tensors = task.tensors;
  }

  void receive(IncomingResult& result) override {
    if (!result.masked) return;
    Payload& payload = result.payload;
    if (payload.kind == PayloadKind::weights && !model_.tensors.empty())
      payload = to_difference(model_, std::move(payload));
    held_[result.site] = payload;
    payload.tensors.clear();
    result.accept = {.kinds = result.accept.kinds, .min_samples = result.accept.min_samples};
    result.pending = true;
  }

  std::optional<SharedMean> complete(const std::vector<Result>& results, const AskStep& /*ask*/) override {
    const auto is_held = [this](const Result& result) { return held_.contains(result.site); };
    if (!terms_ || results.empty() || !std::ranges::all_of(results, is_held)) return std::nullopt;
    if (results.size() < terms_->threshold)
      throw RoundFailed(fmt::format("secure aggregation has {}, and its threshold is {}",
                                    plural(results.size(), "result"), terms_->threshold));
    SharedMean mean;
    std::ranges::transform(results, std::back_inserter(mean.sites), &Result::site);
    std::ranges::sort(mean.sites);
    for (const Tensor& tensor : held_.at(mean.sites.front()).tensors)
      mean.tensors.push_back(combined(tensor, mean.sites));
    held_.clear();
    return mean;
  }

 private:
  Tensor combined(const Tensor& like, const std::vector<std::string>& sites) const {
    const bool is_sum = held_.at(sites.front()).kind == PayloadKind::custom;
    std::vector<double> sums(like.size());
    std::vector<double> values(like.size());
    double total = 0;
    for (const std::string& site : sites) {
      const Payload& payload = held_.at(site);
      const Tensor* own = payload.find(like.name());
      if (own == nullptr || own->shape() != like.shape() || (is_sum && own->dtype() != DType::i64))
        throw RoundFailed(
            fmt::format("tensor \"{}\" of {} cannot be summed: all sites must send the same shapes, and a custom "
                        "result holds i64 values",
                        like.name(), site));
      const double weight = is_sum || like.name().starts_with(control_prefix) ? 1 : payload.weight_in_mean();
      own->read(0, values);
      for (std::size_t i = 0; i < sums.size(); ++i) sums[i] += weight * values[i];
      total += weight;
    }
    for (double& sum : sums) sum /= is_sum ? 1 : total;
    Tensor tensor = Tensor::allocate(like.name(), like.dtype(), like.shape());
    tensor.write(0, sums);
    return tensor;
  }

  std::optional<SecureAggregation> terms_;
  /// Of the last masked task.
  mutable Payload model_;
  std::map<std::string, Payload> held_;
};

}  // namespace

std::vector<std::unique_ptr<ServerProtocol>> open_sums(const JobTerms& terms, int controller) {
  std::vector<std::unique_ptr<ServerProtocol>> halves;
  halves.push_back(std::make_unique<OpenSum>(terms.secure_for(controller)));
  return halves;
}

}  // namespace muster
