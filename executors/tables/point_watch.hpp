#pragma once

#include "cells/cell.hpp"

namespace muster::datasets {

/// Looks out for columns such as 150.000, 72.500 in a file that may come from where a point marks thousands.
class PointWatch {
 public:
  /// Takes any cell from the start of the file, as a sign of where it comes from.
  void sample(std::string_view cell) {
    if (Notation{.decimal = ','}.literal(Cell::of(Cell::Kind::raw, cell)))
      has_commas_ = has_commas_ || (cell.find(',') != std::string_view::npos && !is_grouped(cell, ','));
    has_points_ = has_points_ || has_decimal_point(cell);
  }
  /// Whether the samples leave room for doubt. Semicolons go with decimal commas.
  bool is_needed(char delimiter) const { return has_commas_ || (delimiter == ';' && !has_points_); }

  /// `names` has the heading of each of the block's columns.
  void watch(const Block& block, const Names& names) {
    columns_.resize(names.size());
    for (std::size_t column = 0; column < names.size(); ++column) {
      auto& [first, settled] = columns_[column];
      for (std::size_t row = 0; row < block.size() && !settled; ++row) {
        const Cell& cell = block.columns[column][row];
        if (!cell.has_text() || cell.text().find('.') == std::string_view::npos) continue;
        settled = has_decimal_point(cell.text());
        if (!first && is_grouped(cell.text(), '.'))
          first.emplace(block.where(row),
                        "a column has numbers such as 150.000, whose point may mark thousands or decimals; set "
                        "thousands: \".\" or "
                        "decimal: \".\" for the dataset",
                        "under \"" + names[column] + "\", " + quoted_cell(cell));
      }
    }
  }
  /// One for each column whose points could all mark thousands.
  std::vector<DataError> faults() const {
    std::vector<DataError> all;
    for (const auto& [first, settled] : columns_)
      if (first && !settled) all.push_back(*first);
    return all;
  }

 private:
  static bool has_decimal_point(std::string_view cell) {
    return cell.find('.') != std::string_view::npos && parse_number(cell) && !is_grouped(cell, '.');
  }

  struct Watched {
    std::optional<DataError> first;
    bool settled = false;
  };
  bool has_commas_ = false;
  bool has_points_ = false;
  std::vector<Watched> columns_;
};

}  // namespace muster::datasets
