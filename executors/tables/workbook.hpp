#pragma once

#include "cells/cell.hpp"
#include "xml_part.hpp"

namespace muster::datasets {

/// What the sheets of an .xlsx file share. Its constructor throws Error.
struct Workbook {
  struct Sheet {
    std::string name;
    std::string part;
    bool hidden = false;
  };

  explicit Workbook(const std::filesystem::path& file);

  ZipFile archive;
  std::vector<Sheet> sheets;
  Texts strings;
  /// By style: whether it shows a number as a date.
  std::vector<bool> date_styles;
  /// The day that a date's number counts from, in days since 1970.
  double first_day = -25'569;
  /// The program that wrote it has left its formulas for a spreadsheet to work out, and may have put 0 in their place.
  bool is_uncalculated = false;
};

/// Gathers a cell's text from its runs, without the phonetic ones that Japanese workbooks add.
class RichText {
 public:
  void begin(std::string_view element) { phonetic_ = phonetic_ || element == "rPh"; }
  void end(std::string_view element, const std::string& text);
  std::string take();

 private:
  std::string text_;
  bool phonetic_ = false;
};

}  // namespace muster::datasets
