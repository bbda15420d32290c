#include "controllers.hpp"

MUSTER_PLUGIN(registry) {
  muster::controllers::add_fedavg(registry);
  muster::controllers::add_fedbuff(registry);
  muster::controllers::add_cyclic(registry);
  muster::controllers::add_statistics(registry);
  muster::controllers::add_cross_site_eval(registry);
  muster::controllers::add_evaluate(registry);
  muster::controllers::add_baseline(registry);
  muster::controllers::add_scripts(registry);
}
