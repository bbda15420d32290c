#pragma once

#include <filesystem>

#include <muster/options.hpp>

#include "cells/cell.hpp"

namespace muster::datasets {

enum class TableFormat { csv, parquet, xlsx, postgresql };

/// An entry of a dataset's `columns`. Its cells come from a heading or from `sql`, and then pass `na`, `values` and
/// `date`.
struct MappedColumn {
  std::string name;
  std::string from;
  std::string sql;
  Marks na;
  /// The keys of `values`, and what each becomes.
  Names codes;
  Names meanings;
  std::string date;
  bool is_private = false;
};

/// How a dataset's tables are read, as its entry in site.yml says.
struct TableSpec {
  TableFormat format = TableFormat::csv;
  /// A file or a folder, or else a query.
  std::string source;
  /// The split, for a source that has no file's name to show.
  std::string split;
  Notation notation;
  /// Whether the site has said what "." means in a number.
  bool knows_marks = false;
  /// 0 to take it from the header.
  char delimiter = 0;
  std::optional<bool> quotes;
  std::string encoding;
  bool header = true;
  int skip_rows = 0;
  std::string sheet;

  std::string url;
  std::string password_variable;
  std::filesystem::path password_file;

  std::vector<MappedColumn> columns;
  std::string where;

  /// All but the source, `columns` and `where`.
  static TableSpec read(Options& options, TableFormat format);
  void read_mapping(Options& options);
  bool is_mapped() const { return !columns.empty() || !where.empty(); }
};

}  // namespace muster::datasets
