#include "filters.hpp"

MUSTER_PLUGIN(registry) {
  muster::filters::add_attacks(registry);
  muster::filters::add_clip(registry);
  muster::filters::add_exclude(registry);
  muster::filters::add_privacy(registry);
}
