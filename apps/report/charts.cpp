#include "report/charts.hpp"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include <fmt/format.h>

namespace muster::cli {
namespace {

constexpr double page_width = 680;
constexpr double line_height = 13;

/// Returns the height that the lines take.
double add_lines(std::string& svg, double x, double top, const std::string& text, double width, std::size_t most) {
  const std::vector<std::string> lines = lines_of(text, width, most);
  for (double y = top; const std::string& line : lines) svg += text_at(x, y += line_height, "start", line);
  return line_height * static_cast<double>(std::max<std::size_t>(lines.size(), 1));
}

/// The least and the most of those that are finite and not absurd.
std::pair<double, double> span_of(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value) || std::abs(value) > 1e100; });
  if (values.empty()) return {0, 1};
  return {std::ranges::min(values), std::ranges::max(values)};
}

class LinePlot {
 public:
  explicit LinePlot(const LineChart& chart)
      : chart_(chart),
        left_(chart.count_at ? 190 : 60),
        width_(chart.count_at ? page_width - left_ - 24 : 256),
        x_(axis_for(&Series::Point::x, chart.of_shares)),
        y_(axis_for(&Series::Point::y, chart.of_shares || chart.form == LineChart::Form::steps)) {}

  std::string svg(const std::string& title) const {
    std::string plot = draw_axes(x_, y_, width_, height, chart_.x_title, chart_.y_title);
    if (chart_.has_diagonal) plot += fmt::format("<path d='M0 {}L{} 0' stroke='#aaa'/>", height, width_);
    std::string front;
    std::string legend;
    double bottom = top + height + 40;
    if (chart_.count_at)
      legend += text_at(4, bottom += line_height, "start", chart_.counts_title, "font-weight='bold'");
    bool has_faint = false;
    for (std::size_t style = 0, place = 0; place < chart_.series.size(); ++place) {
      const Series& series = chart_.series[place];
      // An empty series keeps its style, so that a name has the same one in each chart.
      if (series.points.empty()) {
        style += series.faint ? 0 : 1;
        continue;
      }
      const std::string pen = series.faint ? "fill='none' stroke='#b8b8b8' stroke-width='0.7'" : stroke(style);
      (series.faint ? plot : front) +=
          fmt::format("<path d='{}' {}/>\n", path_of(series.points, &Series::Point::y), pen);
      if (series.faint && std::exchange(has_faint, true)) continue;
      const double x = chart_.count_at ? 4 : 14;
      legend += fmt::format("<path d='M{} {}h30' {}/>", x, bottom + 9, pen);
      if (!series.faint) {
        plot += intervals_of(series, style);
        for (const Series::Point& point :
             has_marks(series) ? std::span(series.points) : std::span<const Series::Point>())
          if (std::isfinite(point.y)) front += mark_at(x_at(point.x), y_at(point.y), style);
        if (has_marks(series)) legend += mark_at(x + 15, bottom + 9, style);
        ++style;
      }
      for (int tick = 0; chart_.count_at && tick <= x_.steps; ++tick)
        legend += text_at(left_ + (width_ * tick / x_.steps), bottom + line_height, "middle",
                          chart_.count_at(place, x_.at(tick)));
      bottom +=
          3 + add_lines(legend, x + 37, bottom, series.name, chart_.count_at ? left_ - 66 : left_ + width_ - 37, 3);
    }
    return svg_of(left_ + width_ + (chart_.count_at ? 24 : 18), bottom + 6, title,
                  fmt::format("<g transform='translate({} {})'>\n{}{}</g>\n{}", left_, top, plot, front, legend));
  }

 private:
  static constexpr double top = 12;
  static constexpr double height = 220;

  Axis axis_for(double Series::Point::* side, bool of_shares) const {
    if (of_shares) return {0, 1, 0.2};
    const bool is_x = side == &Series::Point::x;
    std::vector<double> values(is_x ? 1 : 0);
    for (const Series& series : chart_.series)
      for (const Series::Point& point : series.points) values.push_back(point.*side);
    const auto [least, most] = span_of(values);
    return {least, most, is_x && chart_.form != LineChart::Form::steps ? 1 : std::max(std::abs(most) / 1000, 1e-12)};
  }

  bool has_marks(const Series& series) const {
    return chart_.form == LineChart::Form::marks || series.points.size() == 1;
  }
  double x_at(double x) const { return width_ * std::clamp(x_.share(x), 0.0, 1.0); }
  double y_at(double y) const { return height * (1 - std::clamp(y_.share(y), 0.0, 1.0)); }

  std::string path_of(const std::vector<Series::Point>& points, double Series::Point::* side) const {
    std::string path;
    for (const Series::Point& point : points) {
      if (!std::isfinite(point.x) || !std::isfinite(point.*side)) continue;
      const bool steps = chart_.form == LineChart::Form::steps && !path.empty();
      path += fmt::format("{}{:.1f}{}{:.1f}",
                          path.empty() ? 'M'
                          : steps      ? 'H'
                                       : 'L',
                          x_at(point.x), steps ? 'V' : ' ', y_at(point.*side));
    }
    return path;
  }

  std::string intervals_of(const Series& series, std::size_t style) const {
    std::string path;
    for (std::size_t place = 0; place < series.points.size(); ++place) {
      const auto [x, y, low, high] = series.points[place];
      if (!std::isfinite(x + low + high)) continue;
      path += fmt::format("M{:.1f} {:.1f}V{:.1f}", x_at(x), y_at(low), y_at(high));
      if (chart_.form == LineChart::Form::steps && place + 1 < series.points.size())
        path += fmt::format("H{:.1f}V{:.1f}z", x_at(series.points[place + 1].x), y_at(low));
    }
    return fmt::format("<path d='{}' {}='{}' opacity='{}'/>\n", path,
                       chart_.form == LineChart::Form::steps ? "fill" : "stroke", colour_of(style),
                       chart_.form == LineChart::Form::steps ? 0.12 : 0.5);
  }

  const LineChart& chart_;
  double left_;
  double width_;
  Axis x_;
  Axis y_;
};

class ForestPlot {
 public:
  explicit ForestPlot(const Forest& forest) : forest_(forest) {
    std::vector<double> values{scaled(forest.neutral)};
    for (const ForestRow& row : forest.rows)
      for (const double value : {row.value, row.low, row.high}) values.push_back(scaled(value));
    std::tie(least_, most_) = span_of(values);
    if (!forest.logarithmic) {
      const Axis axis(least_, most_, std::max(std::abs(most_) / 1000, 1e-12));
      for (int tick = 0; tick <= axis.steps; ++tick) ticks_.emplace_back(axis.at(tick), axis.label(tick));
      std::tie(least_, most_) = std::pair(axis.start, axis.at(axis.steps));
      return;
    }
    // One wild interval must not squeeze all others.
    least_ = std::clamp(least_, -2.0, std::log10(0.8)) - 0.03;
    most_ = std::clamp(most_, std::log10(1.25), 2.0) + 0.03;
    const double reach = most_ - least_;
    for (const double tick : reach > 2.2 ? std::vector{0.01, 0.1, 1.0, 10.0, 100.0}
                             : reach > 0.8
                                 ? std::vector{0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0}
                                 : std::vector{0.2, 0.3, 0.5, 0.8, 1.0, 1.25, 2.0, 3.0, 5.0})
      if (scaled(tick) >= least_ && scaled(tick) <= most_) ticks_.emplace_back(scaled(tick), fmt::format("{:g}", tick));
  }

  /// Draws rows from the front of `rows` until the page is full, and takes them out.
  std::string page(std::span<const ForestRow>& rows, const std::string& title) const {
    const bool has_intervals =
        std::ranges::any_of(forest_.rows, [](const ForestRow& row) { return !std::isnan(row.low); });
    std::string svg =
        text_at(page_width - 4, 13, "end",
                lines_of(forest_.quantity + (has_intervals ? " (95% interval)" : ""), page_width, 1).front(),
                "font-weight='bold'");
    double y = 20;
    for (; !rows.empty() && y < (rows.front().mark == 0 ? 720 : 800); rows = rows.subspan(1)) {
      const ForestRow& row = rows.front();
      if (row.mark == 0 && y > 20) svg += fmt::format("<path d='M4 {:.1f}h{}' stroke='#eee'/>", y, page_width - 8);
      const double height = 6 + add_lines(svg, row.mark == 0 ? 4 : 16, y, row.label, left - 22, 3);
      svg +=
          interval_at(row, y + (height / 2)) + text_at(page_width - 4, y + (height / 2) + 4, "end",
                                                       shown_interval(row.value, row.low, row.high, forest_.decimals));
      y += height;
    }
    std::string axis = fmt::format("<path d='M{} {:.1f}h{}' stroke='#555'/>", left, y += 4, width);
    for (const auto& [at, label] : ticks_)
      axis += fmt::format("<path d='M{:.1f} {:.1f}v4' stroke='#555'/>", x_at(at), y) +
              text_at(x_at(at), y + 16, "middle", label);
    if (!std::isnan(forest_.neutral))
      axis += fmt::format("<path d='M{:.1f} 20V{:.1f}' stroke='#888' stroke-dasharray='3 3'/>",
                          x_at(scaled(forest_.neutral)), y);
    return svg_of(page_width, y + 22, title, axis + svg);
  }

 private:
  static constexpr double left = 260;
  static constexpr double width = 220;

  double scaled(double value) const { return forest_.logarithmic ? std::log10(value) : value; }
  double x_at(double at) const { return left + (width * std::clamp((at - least_) / (most_ - least_), 0.0, 1.0)); }

  std::string interval_at(const ForestRow& row, double y) const {
    const double value = scaled(row.value);
    const double low = scaled(row.low);
    const double high = scaled(row.high);
    std::string svg;
    // An arrow stands for an end that lies beyond the axis.
    if (!std::isnan(low) && !std::isnan(high))
      svg = fmt::format("<path d='M{:.1f} {:.1f}{}H{:.1f}{}' fill='none' stroke='{}' stroke-width='1.4'/>", x_at(low),
                        y, low < least_ ? "m5 -4l-5 4l5 4m-5 -4" : "", x_at(high),
                        high > most_ ? "m-5 -4l5 4l-5 4" : "", colour_of(row.mark));
    return value >= least_ && value <= most_ ? svg + mark_at(x_at(value), y, row.mark) : svg;
  }

  const Forest& forest_;
  double least_ = 0;
  double most_ = 0;
  std::vector<std::pair<double, std::string>> ticks_;
};

}  // namespace

std::string draw(const LineChart& chart, const std::string& title) { return LinePlot(chart).svg(title); }

std::vector<std::string> draw(const Forest& forest, const std::string& title) {
  const ForestPlot plot(forest);
  std::vector<std::string> pages;
  for (std::span<const ForestRow> rest = forest.rows; !rest.empty();) pages.push_back(plot.page(rest, title));
  return pages;
}

std::string shown_number(double value, int decimals) {
  if (!std::isfinite(value)) return "–";
  const bool fits = value == 0 || (std::abs(value) < 1e4 && std::abs(value) >= std::pow(10, -decimals));
  return fits ? fmt::format("{:.{}f}", value, decimals) : fmt::format("{:.2g}", value);
}

std::string shown_interval(double value, double low, double high, int decimals) {
  if (!std::isfinite(value) || std::isnan(low) || std::isnan(high)) return shown_number(value, decimals);
  return fmt::format("{} ({} to {})", shown_number(value, decimals), shown_number(low, decimals),
                     shown_number(high, decimals));
}

}  // namespace muster::cli
