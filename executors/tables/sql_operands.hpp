#pragma once

// SQLite converts or compares whatever it is given: '?' > 0 is true, and '11.10.1985' + 0 is 11.1. So Muster looks at
// how an expression uses each column, hands SQLite that kind of value, and refuses a cell that is not of the kind.

#include <functional>

#include "cells/words.hpp"

namespace muster::datasets {

/// One mention of a column in an expression.
struct Operand {
  enum class Use {
    /// As in `age >= 18`. A date is then its Julian day, so that two dates differ by their days.
    number,
    /// As in `code LIKE 'I2%'`.
    text,
    /// As in `julianday(admitted)` and `admitted > '2020-01-01'`.
    date,
    /// The same, but compared with a day that has no time, so that all of that day equals it.
    day,
    /// As in `died IS NULL`.
    presence,
    /// As in `a > b`. The cells must then be all numbers, or all text.
    open,
  };

  std::string name;
  Use use = Use::open;
  /// It is compared with a number or a text that is written out, which no date can be.
  bool beside_constant = false;
};

struct ParsedSql {
  /// The expression, with `muster_cell(N)` in the place of operand N, and with `muster_number` around each
  /// function or CASE whose result is used as a number.
  std::string text;
  std::vector<Operand> operands;
  /// Whether it adds or subtracts, and whether it has a date as text. They decide what an `open` date is.
  bool has_sums = false;
  bool has_date_text = false;
};

/// Throws Error for a query, and for what would make the table depend on the day that it is read.
ParsedSql find_operands(std::string_view expression);

}  // namespace muster::datasets
