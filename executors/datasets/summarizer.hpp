#pragma once

#include <unordered_set>

#include <muster/table_summary.hpp>

#include "cells/table.hpp"

namespace muster::datasets {

/// Describes a table's columns as its blocks pass. Its memory is one hash for each row.
class Summarizer {
 public:
  /// `columns` has each one's name and its place in a block.
  Summarizer(const TableSpec& spec, const Table& table,
             const std::vector<std::pair<std::string, std::size_t>>& columns);
  void add(const Block& block);
  TableSummary finish(const Table::Counts& counts);

 private:
  struct Watched {
    /// Returns the cell's hash.
    std::uint64_t add(const Cell& cell, const Notation& notation);
    void add_text(std::string_view text, const Notation& notation);
    void settle(std::size_t rows);

    std::size_t slot = 0;
    ColumnSummary summary;
    std::size_t numbers = 0;
    std::size_t dates = 0;
    std::size_t texts = 0;
    bool has_fractions = false;
    /// Each is given up once it has too many.
    std::optional<std::map<double, std::size_t>> number_codes{std::in_place};
    std::optional<std::map<std::string, std::size_t, std::less<>>> text_codes{std::in_place};
    /// The hashes of its first cells.
    std::unordered_set<std::uint64_t> sample;
    std::string first_text;
  };

  const TableSpec& spec_;
  std::string title_;
  std::vector<Watched> columns_;
  std::vector<std::uint64_t> hashes_;
};

}  // namespace muster::datasets
