#include "filters.hpp"

namespace muster::filters {
namespace {

class Clip final : public Filter {
 public:
  explicit Clip(Options& options)
      : norm_(options.required<double>("norm", "the largest L2 norm that an update may have", above(0))) {}

  bool works_at(FilterPoint point) const override {
    return point == FilterPoint::result_leaving_site || point == FilterPoint::result_reaching_server;
  }

  bool protects_updates() const override { return true; }
  bool takes_sparse() const override { return true; }

  Payload process(Payload payload, Context& context) override {
    if (!holds_model(payload)) return payload;
    const Payload& model = *context.task_data();
    const double norm = finite_norm(model, payload);
    return norm <= norm_ ? payload : scale_update(model, std::move(payload), norm_ / norm);
  }

 private:
  double norm_;
};

}  // namespace

void add_clip(Registry& registry) {
  registry.add<Clip>("clip", "Scales a result's change to the model down to a largest L2 norm.");
}

}  // namespace muster::filters
