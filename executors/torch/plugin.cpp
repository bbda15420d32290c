#include "components.hpp"

MUSTER_PLUGIN(registry) {
  muster::torch_module::add_models(registry);
  muster::torch_module::add_vision_models(registry);
  muster::torch_module::add_script_model(registry);
  muster::torch_module::add_trainer(registry);
  muster::torch_module::add_evaluator(registry);
}
