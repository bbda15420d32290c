#pragma once

// The report's two kinds of chart, as SVG. Values that are not finite are left out.

#include <functional>

#include "report/drawing.hpp"

namespace muster::cli {

/// The most series that one chart can tell apart without colour.
inline constexpr std::size_t most_series = 6;

struct Series {
  struct Point {
    double x;
    double y;
    double low = NAN;
    double high = NAN;
  };
  std::string name;
  std::vector<Point> points;
  /// Drawn thin and grey, behind the others. Such series share the name of the first.
  bool faint = false;
};

struct LineChart {
  enum class Form {
    line,
    /// With a mark at each point, and a bar for its interval.
    marks,
    /// Each value holds until the next point, and intervals are a band.
    steps,
  };
  std::string x_title;
  std::string y_title;
  std::vector<Series> series;
  Form form = Form::line;
  /// Both axes run from 0 to 1. With steps, the y axis does anyway.
  bool of_shares = false;
  bool has_diagonal = false;
  /// Makes it as wide as the page, with a number for each series under each tick.
  std::string counts_title;
  std::function<std::string(std::size_t series, double x)> count_at;
};
std::string draw(const LineChart& chart, const std::string& title);

struct ForestRow {
  std::string label;
  double value = NAN;
  double low = NAN;
  double high = NAN;
  /// Chooses its mark. A row with a mark but 0 stays on the page of the row before it.
  std::size_t mark = 0;
};

struct Forest {
  std::string quantity;
  std::vector<ForestRow> rows;
  /// Where a line marks no effect. NaN for none.
  double neutral = NAN;
  bool logarithmic = false;
  int decimals = 2;
};
/// As many pictures as it takes for each to fit a page, all on one axis.
std::vector<std::string> draw(const Forest& forest, const std::string& title);

/// With so many decimals, unless it is too large or too small for that. A dash if it is not finite.
std::string shown_number(double value, int decimals);
/// As in "0.81 (0.75 to 0.86)".
std::string shown_interval(double value, double low, double high, int decimals);

}  // namespace muster::cli
