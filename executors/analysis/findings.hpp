#pragma once

#include <nlohmann/json.hpp>

#include <muster/controller.hpp>

#include "formula/syntax.hpp"

namespace muster::analysis {

using Json = nlohmann::ordered_json;
/// Rows of cells, with the header first.
using Grid = std::vector<Names>;

/// All that an analysis gives: its files, what the terminal shows, and sentences on what is missing from both.
class Findings {
 public:
  explicit Findings(std::string name) : name_(std::move(name)) {}
  const std::string& name() const { return name_; }

  /// A sentence for fit.json and the terminal.
  void note(const std::string& sentence);
  /// The same for one that a reader of the estimates must not miss, so it is among the job's warnings too.
  void warn(const std::string& sentence);
  /// Text is kept from being taken for a spreadsheet's formula. A number is a cell from number_cell().
  void add_csv(const std::string& file, const Grid& rows);
  void add_json(const std::string& file, const Json& json);
  void show(const std::string& line) { text_ += line + "\n"; }
  /// With the first column to the left, and the others to the right.
  void show(const Grid& rows);
  void publish(Round& round, const std::string& folder);

  Json fit;

 private:
  std::string describe_rows() const;

  std::string name_;
  Names notes_;
  Names warnings_;
  std::string text_;
  std::map<std::string, std::string> files_;
};

/// With all of its digits. Empty unless it is finite.
std::string number_cell(double number);
/// Empty if it is withheld.
std::string count_cell(std::int64_t count);
/// For the terminal: with so many significant digits, or NA.
std::string shown(double number, int digits = 4);
std::string shown_p(double p);

}  // namespace muster::analysis
