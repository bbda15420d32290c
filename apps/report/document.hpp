#pragma once

#include <map>

#include "report/charts.hpp"
#include "report/result_files.hpp"

namespace muster::cli {

/// A report's HTML, from top to bottom. Whatever it is given as text stays text.
class Document {
 public:
  /// Of level 1 to 3.
  void heading(int level, const std::string& text);
  void paragraph(const std::string& text);
  /// What a reader of the figures must not miss. Nothing if there are no sentences.
  void notes(const std::vector<std::string>& sentences);
  /// A wide table goes on below, with its first column again. `csv` is what it is offered as, if that has more digits.
  void table(const std::string& caption, const Grid& grid, const std::string& csv = {});
  /// The same for a table that a paper would have in its supplement. Those count apart, from S1.
  void supplementary_table(const std::string& caption, const Grid& grid);
  /// Small charts that follow each other share a row.
  void chart(const std::string& caption, const LineChart& chart);
  void chart(const std::string& caption, const Forest& forest);

  /// The text of the first heading.
  const std::string& title() const { return title_; }
  const std::string& html() const { return html_; }
  /// Each figure and each table, by a name such as "figure-2.svg".
  const std::map<std::string, std::string>& files() const { return files_; }

 private:
  void numbered_table(const std::string& number, const std::string& caption, const Grid& grid, const std::string& csv);
  void figure(const std::string& caption, const std::string& svg, bool is_small);
  /// Keeps the file, and returns a link that holds it.
  std::string offer(const std::string& name, const char* type, const char* label, const std::string& contents);

  std::string title_;
  std::string html_;
  std::map<std::string, std::string> files_;
  int tables_ = 0;
  int supplementary_tables_ = 0;
  int figures_ = 0;
};

}  // namespace muster::cli
