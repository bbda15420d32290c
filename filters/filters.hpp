#pragma once

#include <muster/plugin.hpp>

namespace muster::filters {

void add_attacks(Registry& registry);
void add_clip(Registry& registry);
void add_exclude(Registry& registry);
void add_privacy(Registry& registry);

inline bool holds_model(const Payload& payload) {
  return payload.kind == PayloadKind::weights || payload.kind == PayloadKind::weight_diff;
}

}  // namespace muster::filters
