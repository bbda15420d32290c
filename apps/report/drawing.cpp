#include "report/drawing.hpp"

#include <algorithm>
#include <array>
#include <map>

#include <fmt/format.h>

#include "core/base/log.hpp"

namespace muster::cli {
namespace {

/// In the widest of the usual sans-serif fonts. A letter's further bytes in UTF-8 take no room.
double width_of(unsigned char byte) {
  if ((byte & 0xc0U) == 0x80) return 0;
  if (byte >= 0xe0 || std::string_view("MWmw@%").find(static_cast<char>(byte)) != std::string_view::npos) return 11;
  if (std::string_view("iljtfrI .,:;'|()[]-/").find(static_cast<char>(byte)) != std::string_view::npos) return 4.4;
  return std::islower(byte) != 0 || std::isdigit(byte) != 0 ? 7 : 9;
}

}  // namespace

std::string markup_text(std::string_view text) {
  std::string escaped;
  static const std::map<char, std::string> entities{
      {'<', "&lt;"}, {'>', "&gt;"}, {'&', "&amp;"}, {'\'', "&#39;"}, {'"', "&quot;"}};
  for (const char letter : printable(text))
    escaped += entities.contains(letter) ? entities.at(letter) : std::string(1, letter);
  return escaped;
}

std::string text_at(double x, double y, const char* anchor, const std::string& words, const char* more) {
  return fmt::format("<text x='{:.1f}' y='{:.1f}' text-anchor='{}' {}>{}</text>\n", x, y, anchor, more,
                     markup_text(words));
}

std::vector<std::string> lines_of(const std::string& text, double width, std::size_t most) {
  std::vector<std::string> lines;
  for (std::string_view rest = text; !rest.empty() && lines.size() < most;) {
    std::size_t end = 0;
    for (double used = 0; end < rest.size() && (used += width_of(rest[end])) <= width - 11;) ++end;
    const bool is_cut = end < rest.size();
    const bool is_last = lines.size() + 1 == most;
    if (const std::size_t gap = rest.substr(0, end).find_last_of(" -_:");
        is_cut && !is_last && gap != std::string_view::npos && 3 * gap > 2 * end)
      end = gap + 1;
    lines.push_back(std::string(rest.substr(0, end)) + (is_cut && is_last ? "…" : ""));
    rest.remove_prefix(end);
  }
  return lines;
}

const char* colour_of(std::size_t index) {
  constexpr std::array colours{"#000000", "#0072b2", "#d55e00", "#009e73", "#aa4499", "#997700", "#666666"};
  return colours.at(index % colours.size());
}

std::string stroke(std::size_t index) {
  constexpr std::array dashes{"none", "7 4", "0.5 3.5", "9 4 0.5 4", "3 4", "14 5"};
  return fmt::format(
      "fill='none' stroke='{}' stroke-dasharray='{}' stroke-width='1.7' stroke-linecap='round' stroke-linejoin='round'",
      colour_of(index), dashes.at(index % dashes.size()));
}

std::string mark_at(double x, double y, std::size_t index) {
  constexpr std::array shapes{"m-3.5 -3.5h7v7h-7z", "m-3.8 0a3.8 3.8 0 1 0 7.6 0a3.8 3.8 0 1 0 -7.6 0",
                              "m0 -4.5l4.5 8h-9z"};
  return fmt::format("<path d='M{:.1f} {:.1f}{}' stroke='{}' stroke-width='1.4' fill='{}'/>", x, y,
                     shapes.at(index % shapes.size()), colour_of(index), index % 2 == 0 ? colour_of(index) : "white");
}

std::string svg_of(double width, double height, const std::string& title, const std::string& contents) {
  return fmt::format(
      "<svg xmlns='http://www.w3.org/2000/svg' width='{0:.0f}' height='{1:.0f}' viewBox='0 0 {0:.0f} {1:.0f}' "
      "role='img' "
      "aria-label='{2}' font-family='sans-serif' font-size='11'>\n<rect width='100%' height='100%' "
      "fill='white'/>\n{3}</svg>\n",
      width, height, markup_text(title), contents);
}

Axis::Axis(double least, double most, double finest) {
  const double rough = std::max((most - least) / 5, finest);
  const double power = std::pow(10, std::floor(std::log10(rough)));
  step = power * (rough > 5.001 * power ? 10 : (rough > 2.001 * power ? 5 : (rough > 1.001 * power ? 2 : 1)));
  start = std::floor(least / step) * step;
  steps = std::max(static_cast<int>(std::ceil(((most - start) / step) - 1e-9)), 1);
}

std::string Axis::label(int tick) const {
  const double value = std::abs(at(tick)) < step / 1e6 ? 0 : at(tick);
  return std::abs(value) >= 1e4 && std::abs(value) < 1e6 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

std::string draw_axes(const Axis& x, const Axis& y, double width, double height, const std::string& x_title,
                      const std::string& y_title) {
  const auto fitted = [](const std::string& title, double room) {
    return title.empty() ? "" : lines_of(title, room, 1).front();
  };
  std::string svg = text_at(width / 2, height + 32, "middle", fitted(x_title, width)) +
                    text_at(-height / 2, -46, "middle", fitted(y_title, height), "transform='rotate(-90)'");
  for (int tick = 0; tick <= y.steps; ++tick) {
    const double at = height * (y.steps - tick) / y.steps;
    svg += fmt::format("<path d='M0 {:.1f}h{}' stroke='#ddd'/>", at, width) + text_at(-6, at + 4, "end", y.label(tick));
  }
  for (int tick = 0; tick <= x.steps; ++tick) {
    const double at = width * tick / x.steps;
    svg += fmt::format("<path d='M{:.1f} {}v4' stroke='#555'/>", at, height) +
           text_at(at, height + 16, "middle", x.label(tick));
  }
  return svg + fmt::format("<path d='M0 0v{}h{}' fill='none' stroke='#555'/>", height, width);
}

}  // namespace muster::cli
