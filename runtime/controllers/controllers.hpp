#pragma once

#include <muster/plugin.hpp>

namespace muster::controllers {

void add_fedavg(Registry& registry);
void add_fedbuff(Registry& registry);
void add_cyclic(Registry& registry);
void add_statistics(Registry& registry);
void add_cross_site_eval(Registry& registry);
void add_evaluate(Registry& registry);
void add_baseline(Registry& registry);
void add_scripts(Registry& registry);

}  // namespace muster::controllers
