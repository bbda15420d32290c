#include "sweep/curves.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "report/drawing.hpp"

namespace muster::cli {
namespace {

constexpr int panel_width = 380;
constexpr int panel_height = 270;
constexpr int left = 60;
constexpr int top = 30;
constexpr double plot_width = 300;
constexpr double plot_height = 190;
constexpr int legend_line = 18;

std::string draw_panel(const Panel& panel, const Axis& x, const Axis& y, const std::string& quantity) {
  std::string svg = text_at(plot_width / 2, -10, "middle", panel.title, "font-weight='bold'") +
                    draw_axes(x, y, plot_width, plot_height, "round", quantity);
  for (std::size_t i = 0; i < panel.curves.size(); ++i) {
    std::string path;
    for (const auto& [round, value] : panel.curves[i].points)
      path += fmt::format("{}{:.1f} {:.1f}h0", path.empty() ? 'M' : 'L', plot_width * x.share(round),
                          plot_height * (1 - y.share(value)));
    svg += fmt::format("<path d='{}' {}/>\n", path, stroke(i));
  }
  return svg;
}

}  // namespace

std::string draw_curves(const std::vector<Panel>& panels, const std::string& quantity) {
  int rounds = 1;
  std::vector<double> values;
  for (const Panel& panel : panels) {
    for (const Curve& curve : panel.curves) {
      for (const auto& [round, value] : curve.points) {
        rounds = std::max(rounds, round);
        values.push_back(value);
      }
    }
  }
  const auto [least, most] = std::ranges::minmax(values.empty() ? std::vector{0.0, 1.0} : values);
  const Axis x(0, rounds, 1);
  const Axis y(least, most, std::max(std::abs(most) / 1000, 1e-12));

  const std::size_t across = std::min<std::size_t>(panels.size(), 3);
  const std::vector<Curve>& named = panels.front().curves;
  const std::size_t legend = (((named.size() + across - 1) / across) * legend_line) + 16;
  std::string svg;
  for (std::size_t i = 0; i < named.size(); ++i)
    svg +=
        fmt::format("<g transform='translate({} {})'><path d='M0 0h28' {}/>{}</g>\n", (i % across * panel_width) + left,
                    (i / across * legend_line) + 16, stroke(i), text_at(36, 4, "start", named[i].name));
  for (std::size_t i = 0; i < panels.size(); ++i)
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", (i % across * panel_width) + left,
                       legend + (i / across * panel_height) + top, draw_panel(panels[i], x, y, quantity));
  const std::size_t height = legend + ((panels.size() + across - 1) / across * panel_height);
  return svg_of(static_cast<double>(across * panel_width), static_cast<double>(height), quantity + " by round", svg);
}

}  // namespace muster::cli
