#pragma once

#include <muster/plugin.hpp>

namespace muster::torch_module {

void add_models(Registry& registry);

}  // namespace muster::torch_module
