#pragma once

#include <map>
#include <string>
#include <vector>

namespace muster::cli {

struct Curve {
  std::string name;
  /// By round.
  std::map<int, double> points;
};

struct Panel {
  std::string title;
  std::vector<Curve> curves;
};

/// An SVG picture of the panels on the same axes. All panels have curves of the same names, in the same order.
std::string draw_curves(const std::vector<Panel>& panels, const std::string& quantity);

}  // namespace muster::cli
