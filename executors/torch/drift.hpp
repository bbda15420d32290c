#pragma once

#include <muster/torch.hpp>

#include "optimizer.hpp"

namespace muster::torch_module {

/// SCAFFOLD's half at a site, for the parameters whose control variate c the task carries.
class Drift {
 public:
  Drift(const Parameters& parameters, const Payload& data, const TorchNetwork& network, Context& context) {
    const Payload saved = context.load_state(state_key).value_or(Payload());
    const auto given = data.by_name();
    const auto own = saved.by_name();
    for (const auto& [name, values] : parameters) {
      const std::string key = std::string(control_prefix) + name;
      if (!given.contains(key)) continue;
      const at::Tensor shared = network.on_device(*given.at(key));
      entries_.push_back({key, values.detach(), values.detach().clone(),
                          own.contains(key) ? shared - network.on_device(*own.at(key)) : shared});
    }
  }

  void correct(double rate) {
    for (const Entry& entry : entries_) entry.values.sub_(entry.correction, rate);
    rates_ += rate;
  }

  /// Saves this site's new variate, and returns c with that variate's change added.
  Payload finish(Context& context) const {
    Payload own;
    Payload changed;
    for (const Entry& entry : rates_ > 0 ? std::span(entries_) : std::span<const Entry>()) {
      const at::Tensor slope = (entry.start - entry.values) / rates_;
      own.tensors.push_back(torch_bridge::copy(entry.key, slope - entry.correction));
      changed.tensors.push_back(torch_bridge::copy(entry.key, slope));
    }
    if (!own.tensors.empty()) context.save_state(state_key, std::move(own));
    return changed;
  }

 private:
  static constexpr const char* state_key = "scaffold";
  struct Entry {
    std::string key;
    at::Tensor values;
    at::Tensor start;
    /// c less this site's own variate.
    at::Tensor correction;
  };
  std::vector<Entry> entries_;
  double rates_ = 0;
};

}  // namespace muster::torch_module
