#include "robust_rule.hpp"

MUSTER_PLUGIN(registry) {
  muster::aggregators::add_average(registry);
  muster::aggregators::add_robust_rules(registry);
}
