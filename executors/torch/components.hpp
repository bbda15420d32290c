#pragma once

#include <muster/plugin.hpp>

namespace muster::torch_module {

void add_models(Registry& registry);
void add_vision_models(Registry& registry);
void add_script_model(Registry& registry);
void add_trainer(Registry& registry);
void add_evaluator(Registry& registry);

}  // namespace muster::torch_module
