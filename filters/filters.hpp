#pragma once

#include <cmath>

#include <muster/plugin.hpp>

namespace muster::filters {

void add_attacks(Registry& registry);
void add_clip(Registry& registry);
void add_exclude(Registry& registry);
void add_privacy(Registry& registry);

inline bool holds_model(const Payload& payload) {
  return payload.kind == PayloadKind::weights || payload.kind == PayloadKind::weight_diff ||
         payload.kind == PayloadKind::sparse_diff;
}

inline double finite_norm(const Payload& model, const Payload& result) {
  const double norm = update_norm(model, result);
  if (!std::isfinite(norm)) throw Error("the update holds a NaN or an infinity, so it cannot be clipped");
  return norm;
}

}  // namespace muster::filters
