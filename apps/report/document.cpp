#include "report/document.hpp"

#include <Poco/String.h>
#include <Poco/URI.h>
#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::cli {
namespace {

constexpr std::size_t most_columns = 6;

std::string csv_of(const Grid& grid) {
  std::string csv;
  for (const auto& row : grid)
    for (const std::string& cell : row) csv += csv_cell(cell) + (&cell == &row.back() ? "\n" : ",");
  return csv;
}

/// The first column, and those from `first` on.
std::string table_html(const Grid& grid, std::size_t first, std::size_t count) {
  std::string html = "<div class='wide'><table>";
  for (const auto& row : grid) {
    const bool is_head = &row == &grid.front();
    html += fmt::format("{}<tr><th{}>{}</th>", is_head ? "<thead>" : "",
                        row.front().starts_with("  ") ? " class='within'" : "", markup_text(row.front()));
    for (std::size_t column = first; column < std::min(first + count, row.size()); ++column)
      html += fmt::format("<{0}>{1}</{0}>", is_head ? "th" : "td",
                          Poco::replace(markup_text(row[column]), " to ", "&nbsp;to&nbsp;"));
    html += is_head ? "</tr></thead>\n" : "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace

void Document::heading(int level, const std::string& text) {
  if (title_.empty()) title_ = text;
  html_ += fmt::format("<h{0}>{1}</h{0}>\n", level, markup_text(text));
}

void Document::paragraph(const std::string& text) { html_ += "<p>" + markup_text(text) + "</p>\n"; }

void Document::notes(const std::vector<std::string>& sentences) {
  if (sentences.empty()) return;
  html_ += "<ul class='notes'>";
  for (const std::string& sentence : sentences) html_ += "<li>" + markup_text(sentence) + "</li>";
  html_ += "</ul>\n";
}

std::string Document::offer(const std::string& name, const char* type, const char* label, const std::string& contents) {
  std::string encoded;
  Poco::URI::encode(files_[name] = contents, "#?&'", encoded);
  return fmt::format("<a download='{}' href='data:{};charset=utf-8,{}'>{}</a>", name, type, encoded, label);
}

void Document::table(const std::string& caption, const Grid& grid, const std::string& csv) {
  if (grid.size() > 1) numbered_table(std::to_string(++tables_), caption, grid, csv);
}

void Document::supplementary_table(const std::string& caption, const Grid& grid) {
  if (grid.size() > 1) numbered_table(fmt::format("S{}", ++supplementary_tables_), caption, grid, {});
}

void Document::numbered_table(const std::string& number, const std::string& caption, const Grid& grid,
                              const std::string& csv) {
  html_ += fmt::format("<figure class='table{}'><figcaption><b>Table {}.</b> {} {}</figcaption>\n",
                       grid.size() > 20 || grid.front().size() > most_columns + 1 ? " long" : "", number,
                       markup_text(caption),
                       offer(fmt::format("table-{}.csv", number), "text/csv", "CSV", csv.empty() ? csv_of(grid) : csv));
  const std::size_t columns = std::max<std::size_t>(grid.front().size() - 1, 1);
  const std::size_t pieces = (columns + most_columns - 1) / most_columns;
  const std::size_t each = (columns + pieces - 1) / pieces;
  for (std::size_t first = 1; first <= columns; first += each) html_ += table_html(grid, first, each);
  html_ += "</figure>\n";
}

void Document::figure(const std::string& caption, const std::string& svg, bool is_small) {
  ++figures_;
  html_ += fmt::format(
      "<figure class='{}'><div class='wide'>{}</div><figcaption><b>Figure {}.</b> {} {}</figcaption></figure>\n",
      is_small ? "half" : "whole", svg, figures_, markup_text(caption),
      offer(fmt::format("figure-{}.svg", figures_), "image/svg+xml", "SVG", svg));
}

void Document::chart(const std::string& caption, const LineChart& chart) {
  if (std::ranges::any_of(chart.series, [](const Series& series) { return !series.points.empty(); }))
    figure(caption, draw(chart, caption), !chart.count_at);
}

void Document::chart(const std::string& caption, const Forest& forest) {
  if (std::ranges::none_of(forest.rows, [](const ForestRow& row) { return std::isfinite(row.value); })) return;
  const std::vector<std::string> pages = draw(forest, caption);
  for (std::size_t page = 0; page < pages.size(); ++page)
    figure(pages.size() > 1 ? fmt::format("{} Part {} of {}.", caption, page + 1, pages.size()) : caption, pages[page],
           false);
}

}  // namespace muster::cli
