#pragma once

#include "cells/cell.hpp"
#include "cells/problems.hpp"
#include "sql_operands.hpp"

struct sqlite3;
struct sqlite3_context;
struct sqlite3_stmt;

namespace muster::datasets {

/// An expression of site.yml, which SQLite works out row by row. Its database is empty and in memory, and it may hold
/// no query, so it reaches no file and cannot loop. Its methods throw DataError.
class Expression {
 public:
  /// `subject` is as in `the dataset's "where"`.
  Expression(const std::string& text, std::string subject, const Notation& notation, Problems& problems);
  Expression(const Expression&) = delete;
  Expression& operator=(const Expression&) = delete;

  const std::vector<Operand>& operands() const { return parsed_.operands; }
  /// `columns` has the place in the block of each operand's cells.
  std::vector<Cell> evaluate(Block& block, const std::vector<std::size_t>& columns);

 private:
  void prepare(const std::string& query);
  /// Gives SQLite an operand's cell in the current row.
  void offer(sqlite3_context* call, std::size_t operand);
  void offer_open(sqlite3_context* call, std::size_t operand, const Cell& cell, std::optional<double> number);
  /// Gives SQLite the number that a function's text stands for.
  void offer_as_number(sqlite3_context* call, std::string_view text);
  std::string why_no_number(std::string_view text) const;
  void refuse(std::size_t operand, const std::string& what);
  Cell result(Block& block) const;

  std::string subject_;
  const Notation& notation_;
  Problems& problems_;
  ParsedSql parsed_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  int queries_ = 0;

  /// What an operand of the use `open` has met so far.
  struct Met {
    bool number = false;
    std::optional<DataError> text;
  };
  std::vector<Met> met_;
  /// How many more seconds of the processor it may take.
  double allowance_ = 1;

  // These are set during `evaluate`.
  const Block* block_ = nullptr;
  const std::vector<std::size_t>* columns_ = nullptr;
  std::size_t row_ = 0;
  std::vector<DataError> faults_;
};

}  // namespace muster::datasets
