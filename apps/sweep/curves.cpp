#include "sweep/curves.hpp"

#include <array>
#include <cmath>

#include <fmt/format.h>

#include "core/base/log.hpp"

namespace muster::cli {
namespace {

constexpr int panel_width = 380;
constexpr int panel_height = 270;
constexpr int left = 60;
constexpr int top = 30;
constexpr double plot_width = 300;
constexpr double plot_height = 190;
constexpr int legend_line = 18;

std::string text_at(double x, double y, const char* anchor, const std::string& words, const char* more = "") {
  std::string escaped;
  for (const char letter : printable(words))
    escaped += letter == '<' ? "&lt;" : (letter == '&' ? "&amp;" : (letter == '>' ? "&gt;" : std::string(1, letter)));
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' {}>{}</text>\n", x, y, anchor, more, escaped);
}

/// Colours that stay apart under colour blindness, and then dashes.
std::string stroke(std::size_t index) {
  constexpr std::array colours{"#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#000000"};
  constexpr std::array dashes{"none", "6 3", "2 2"};
  return fmt::format("fill='none' stroke='{}' stroke-dasharray='{}' stroke-width='1.6' stroke-linecap='round'",
                     colours.at(index % colours.size()), dashes.at(index / colours.size() % dashes.size()));
}

/// From a round number to a round number, in about five steps.
struct Axis {
  Axis(double least, double most, double finest) {
    const double rough = std::max((most - least) / 5, finest);
    const double power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough > 5 * power ? 10 : (rough > 2 * power ? 5 : (rough > power ? 2 : 1)));
    start = std::floor(least / step) * step;
    steps = std::max(static_cast<int>(std::ceil((most - start) / step)), 1);
  }
  double share(double value) const { return (value - start) / step / steps; }
  std::string label(int tick) const { return fmt::format("{:.4g}", start + (tick * step)); }

  double start;
  double step;
  int steps;
};

std::string draw_panel(const Panel& panel, const Axis& x, const Axis& y, const std::string& quantity) {
  std::string svg = text_at(plot_width / 2, -10, "middle", panel.title, "font-weight='bold'") +
                    text_at(plot_width / 2, plot_height + 32, "middle", "round") +
                    text_at(-plot_height / 2, -44, "middle", quantity, "transform='rotate(-90)'");
  for (int tick = 0; tick <= y.steps; ++tick) {
    const double at = plot_height * (y.steps - tick) / y.steps;
    svg += fmt::format("<path d='M0 {:.1f}h{}' stroke='#ddd'/>", at, plot_width) +
           text_at(-6, at + 4, "end", y.label(tick));
  }
  for (int tick = 0; tick <= x.steps; ++tick)
    svg += text_at(plot_width * tick / x.steps, plot_height + 16, "middle", x.label(tick));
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
  std::string svg = fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{}' height='{}' font-family='sans-serif' font-size='12'>\n"
      "<rect width='100%' height='100%' fill='white'/>\n",
      across * panel_width, legend + ((panels.size() + across - 1) / across * panel_height));
  for (std::size_t i = 0; i < named.size(); ++i)
    svg +=
        fmt::format("<g transform='translate({} {})'><path d='M0 0h28' {}/>{}</g>\n", (i % across * panel_width) + left,
                    (i / across * legend_line) + 16, stroke(i), text_at(36, 4, "start", named[i].name));
  for (std::size_t i = 0; i < panels.size(); ++i)
    svg += fmt::format("<g transform='translate({} {})'>\n{}</g>\n", (i % across * panel_width) + left,
                       legend + (i / across * panel_height) + top, draw_panel(panels[i], x, y, quantity));
  return svg + "</svg>\n";
}

}  // namespace muster::cli
