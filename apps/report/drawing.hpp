#pragma once

// What all of Muster's SVG pictures are made of. They use attributes alone, so they look the same in a page and as
// files.

#include <cmath>
#include <string>
#include <vector>

namespace muster::cli {

/// As text for HTML or SVG, also within an attribute.
std::string markup_text(std::string_view text);

std::string text_at(double x, double y, const char* anchor, const std::string& words, const char* more = "");
/// Breaks the text into at most `most` lines that fit `width` at a size of 11, and cuts the rest short.
std::vector<std::string> lines_of(const std::string& text, double width, std::size_t most);

/// Colours that stay apart under colour blindness, each with dashes that tell it from the next ones in grey.
const char* colour_of(std::size_t index);
std::string stroke(std::size_t index);
/// A mark whose shape differs by `index`.
std::string mark_at(double x, double y, std::size_t index);
std::string svg_of(double width, double height, const std::string& title, const std::string& contents);

/// From a round number to a round number, in about five steps of at least `finest`.
struct Axis {
  Axis(double least, double most, double finest);
  double at(int tick) const { return start + (tick * step); }
  double share(double value) const { return (value - start) / step / steps; }
  std::string label(int tick) const;

  double start;
  double step;
  int steps;
};

/// The grid, the ticks and the titles of a plot whose top left corner is the origin.
std::string draw_axes(const Axis& x, const Axis& y, double width, double height, const std::string& x_title,
                      const std::string& y_title);

}  // namespace muster::cli
