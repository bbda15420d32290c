#pragma once

#include <filesystem>

#include <nlohmann/json.hpp>

#include "core/job/setting.hpp"

namespace muster::cli {

/// Rows of cells, with the headings first.
using Grid = std::vector<std::vector<std::string>>;

/// One of a result folder's CSV files.
class ResultTable {
 public:
  class Line {
   public:
    Line(const ResultTable& table, const std::vector<std::string>& cells) : table_(&table), cells_(&cells) {}
    /// Empty, or NaN, if the table has no such column.
    std::string text(const std::string& column) const;
    double number(const std::string& column) const;

   private:
    const ResultTable* table_;
    const std::vector<std::string>* cells_;
  };

  /// An absent file has no lines.
  explicit ResultTable(const std::filesystem::path& file);

  const std::string& csv() const { return csv_; }
  const Grid& grid() const { return grid_; }
  bool has(const std::string& column) const { return !grid_.empty() && std::ranges::count(grid_.front(), column) > 0; }
  /// Those that have this text in `column`, or all. They point into the table.
  std::vector<Line> lines(const std::string& column = {}, const std::string& text = {}) const;
  /// The column's different texts, in the order of their first lines.
  std::vector<std::string> texts(const std::string& column) const;

 private:
  std::string csv_;
  Grid grid_;
};

/// A folder below analyses/ or scores/, with the JSON file that describes it.
struct ResultPart {
  std::string name;
  std::filesystem::path folder;
  nlohmann::json about;
};

struct ResultFolder {
  /// Throws InputError if it is none, or from a later Muster.
  explicit ResultFolder(std::filesystem::path from);

  std::filesystem::path folder;
  nlohmann::json summary;
  /// By site. Empty if no noise was added.
  nlohmann::json privacy;
  Setting job;
  /// What a paper should say of the model beyond the job's settings. Most models have nothing.
  std::string model_method;
  /// In the order of the job's controllers.
  std::vector<ResultPart> analyses;
  std::vector<ResultPart> scores;
  /// The groups that have a file in history/.
  std::vector<std::string> histories;
};

/// Throws InputError unless the file holds a JSON object.
nlohmann::json parse_result_json(const std::filesystem::path& file, std::string_view text);

}  // namespace muster::cli
