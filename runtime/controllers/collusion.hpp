#pragma once

#include <muster/plugin.hpp>

namespace muster::controllers {

/// For experiments, the attacks that need the honest updates, which only the server has.
class Collusion {
 public:
  explicit Collusion(Options& options);

  /// Replaces the floating tensors of the hostile sites' results.
  void apply(const Payload& model, std::vector<Result>& results) const;

 private:
  Tensor forge(const Tensor& base, const std::vector<std::pair<const Tensor*, bool>>& honest) const;

  bool alie_;
  double tau_;
  std::vector<std::string> sites_;
};

}  // namespace muster::controllers
