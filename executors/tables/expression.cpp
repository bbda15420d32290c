#include "expression.hpp"

#include <ctime>

#include <fmt/format.h>
#include <sqlite3.h>

#include <muster/options.hpp>

#include "cells/dates.hpp"

namespace muster::datasets {
namespace {

constexpr std::size_t max_expression_bytes = 10'000;
constexpr int max_value_bytes = 100'000;
/// A usual expression takes a three-hundredth of this.
constexpr double seconds_a_row = 50e-6;
/// The Julian day of 1970-01-01.
constexpr double julian_1970 = 2'440'587.5;

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (static_cast<double>(now.tv_nsec) * 1e-9);
}

void give_text(sqlite3_context* call, const std::string& text) {
  sqlite3_result_text(call, text.data(), static_cast<int>(text.size()),
                      SQLITE_TRANSIENT);  // NOLINT(performance-no-int-to-ptr)
}

std::optional<double> date_in(const Cell& cell) {
  if (cell.kind == Cell::Kind::date) return cell.held.real;
  return cell.has_text() && cell.size >= 10 && cell.text()[4] == '-' ? parse_date(cell.text()) : std::nullopt;
}

/// As 11.10.1985 and 10/11/85 do.
bool looks_like_date(std::string_view text) {
  text = text.substr(0, text.find(' '));
  return text.size() >= 6 && text.find_first_not_of("0123456789./-") == std::string_view::npos &&
         std::ranges::count_if(text, [](char letter) { return letter < '0'; }) == 2;
}

constexpr const char* unread_date =
    "what is no date such as 1985-10-11; give its format, as in date: \"%d.%m.%Y\", in an entry of \"columns\" above";

}  // namespace

Expression::Expression(const std::string& text, std::string subject, const Notation& notation, Problems& problems)
    : subject_(std::move(subject)),
      notation_(notation),
      problems_(problems),
      database_(nullptr, sqlite3_close),
      statement_(nullptr, sqlite3_finalize) {
  sqlite3* database = nullptr;
  const int opened = sqlite3_open_v2(":memory:", &database, SQLITE_OPEN_READONLY | SQLITE_OPEN_NOMUTEX, nullptr);
  database_.reset(database);
  if (opened != SQLITE_OK) throw std::bad_alloc();
  sqlite3_limit(database, SQLITE_LIMIT_LENGTH, max_value_bytes);
  sqlite3_limit(database, SQLITE_LIMIT_LIKE_PATTERN_LENGTH, 200);
  sqlite3_create_function(
      database, "muster_cell", 1, SQLITE_UTF8, this,
      [](sqlite3_context* call, int, sqlite3_value** values) {
        try {
          static_cast<Expression*>(sqlite3_user_data(call))->offer(call, sqlite3_value_int(values[0]));
        } catch (const std::exception& error) {
          sqlite3_result_error(call, error.what(), -1);
        }
      },
      nullptr, nullptr);
  sqlite3_create_function(
      database, "muster_number", 1, SQLITE_UTF8, this,
      [](sqlite3_context* call, int, sqlite3_value** values) {
        if (sqlite3_value_type(values[0]) != SQLITE_TEXT) return sqlite3_result_value(call, values[0]);
        try {
          static_cast<Expression*>(sqlite3_user_data(call))
              ->offer_as_number(call, reinterpret_cast<const char*>(sqlite3_value_text(values[0])));
        } catch (const std::exception& error) {
          sqlite3_result_error(call, error.what(), -1);
        }
      },
      nullptr, nullptr);
  sqlite3_set_authorizer(
      database,
      [](void* self, int action, const char*, const char* name, const char*, const char*) {
        const bool allowed = action == SQLITE_FUNCTION
                                 ? std::string_view(name) != "load_extension"
                                 : action == SQLITE_SELECT && ++static_cast<Expression*>(self)->queries_ == 1;
        return allowed ? SQLITE_OK : SQLITE_DENY;
      },
      this);
  try {
    if (text.size() > max_expression_bytes)
      throw Error(fmt::format("it is longer than the limit of {} letters", max_expression_bytes));
    parsed_ = find_operands(text);
    // A condition can have no sum over rows, such as avg(age), which here would be over one row.
    prepare(fmt::format("SELECT 1 WHERE ({}\n)", parsed_.text));
    prepare(fmt::format("SELECT ({}\n)", parsed_.text));
  } catch (const Error& error) {
    throw DataError("site.yml", subject_ + " is no usable expression",
                    fmt::format("{}, in: {:.200}", error.what(), text));
  }
  met_.resize(parsed_.operands.size());
}

void Expression::prepare(const std::string& query) {
  queries_ = 0;
  sqlite3_stmt* statement = nullptr;
  const char* rest = nullptr;
  const int status = sqlite3_prepare_v2(database_.get(), query.c_str(), -1, &statement, &rest);
  statement_.reset(statement);
  if (queries_ > 1 || status == SQLITE_AUTH ||
      (status == SQLITE_OK && (*rest != 0 || sqlite3_column_count(statement) != 1)))
    throw Error("it must be one expression");
  if (status == SQLITE_OK && sqlite3_bind_parameter_count(statement) > 0)
    throw Error("it has a ? or a : outside quotes");
  if (status == SQLITE_OK) return;
  const std::string message = sqlite3_errmsg(database_.get());
  throw Error(
      message.find("muster_cell") == std::string::npos
          ? message
          : "a name is out of place; write a heading that has spaces in double quotes, and a text in single ones");
}

void Expression::refuse(std::size_t operand, const std::string& what) {
  faults_.emplace_back(block_->where(row_), fmt::format("a column in {} holds {}", subject_, what),
                       fmt::format("under \"{}\", {}", parsed_.operands[operand].name,
                                   quoted_cell(block_->columns[(*columns_)[operand]][row_])));
}

void Expression::offer(sqlite3_context* call, std::size_t operand) {
  const Cell& cell = block_->columns[columns_->at(operand)][row_];
  const Operand::Use use = parsed_.operands[operand].use;
  std::optional<double> number = notation_.number_of(cell);
  if (number && std::isnan(*number)) return;
  if (cell.kind == Cell::Kind::single) number = as_written(static_cast<float>(*number));
  if (use == Operand::Use::open) return offer_open(call, operand, cell, number);
  const auto date = date_in(cell);
  if (date && parsed_.operands[operand].beside_constant)
    return refuse(operand, "a date, and is compared with what is none; write one as '2020-06-01', with the quotes");
  if (use == Operand::Use::text || use == Operand::Use::presence) return give_text(call, text_of(cell));
  if (use != Operand::Use::number)
    return date ? give_text(call, date_text(use == Operand::Use::day ? std::floor(*date) : *date))
                : refuse(operand, unread_date);
  if (!number) number = parse_answer(cell.text());
  // Every number is a real one, since SQLite would take 7 / 2 for 3.
  if (date || number) return sqlite3_result_double(call, date ? julian_1970 + *date : *number);
  refuse(operand, why_no_number(cell.text()));
}

std::string Expression::why_no_number(std::string_view text) const {
  if (looks_like_date(text)) return unread_date;
  const std::string option = notation_.other_notation(text);
  return option.empty() ? "what is not a number; list it under \"na\", or give it a number by \"values\" in an entry "
                          "of \"columns\" above"
                        : option;
}

void Expression::offer_as_number(sqlite3_context* call, std::string_view text) {
  const Cell cell = Cell::of(Cell::Kind::raw, trimmed(text));
  const auto date = date_in(cell);
  if (const auto number = date ? julian_1970 + *date : notation_.number_of(cell))
    return sqlite3_result_double(call, *number);
  faults_.emplace_back(
      block_->where(row_),
      fmt::format("a part of {} is used as a number, and gives {}", subject_, why_no_number(cell.text())),
      quoted_cell(cell));
}

void Expression::offer_open(sqlite3_context* call, std::size_t operand, const Cell& cell,
                            std::optional<double> number) {
  if (const auto date = date_in(cell)) {
    if (parsed_.has_sums && parsed_.has_date_text)
      return refuse(operand, "a date that could be meant as days or as text; write julianday(COLUMN) or date(COLUMN)");
    return parsed_.has_sums ? sqlite3_result_double(call, julian_1970 + *date) : give_text(call, date_text(*date));
  }
  Met& met = met_[operand];
  if (number) {
    if (!std::exchange(met.number, true) && met.text) faults_.push_back(*met.text);
    return cell.kind == Cell::Kind::whole && std::abs(*number) > 0x1p53 ? sqlite3_result_int64(call, cell.held.whole)
                                                                        : sqlite3_result_double(call, *number);
  }
  if (looks_like_date(cell.text())) return refuse(operand, unread_date);
  if (const std::string option = notation_.other_notation(cell.text()); !option.empty()) return refuse(operand, option);
  if (met.number || !met.text) {
    refuse(operand,
           "text among numbers; list the mark of a missing cell under \"na\", or for codes write CAST(COLUMN AS TEXT)");
    met.text = faults_.back();
    // It is a fault only once a number has come too.
    if (!met.number) faults_.pop_back();
  }
  give_text(call, text_of(cell));
}

Cell Expression::result(Block& block) const {
  sqlite3_stmt* statement = statement_.get();
  switch (sqlite3_column_type(statement, 0)) {
    case SQLITE_NULL: return {};
    case SQLITE_FLOAT: return Cell::of(Cell::Kind::number, sqlite3_column_double(statement, 0));
    case SQLITE_INTEGER:
      if (const double number = sqlite3_column_double(statement, 0); std::abs(number) < 0x1p53)
        return Cell::of(Cell::Kind::number, number);
      [[fallthrough]];
    // What is cut out of a cell has the file's own decimal mark.
    default:
      return block.keep(Cell::Kind::raw,
                        std::string(trimmed(reinterpret_cast<const char*>(sqlite3_column_text(statement, 0)))));
  }
}

std::vector<Cell> Expression::evaluate(Block& block, const std::vector<std::size_t>& columns) {
  block_ = &block;
  columns_ = &columns;
  std::vector<Cell> cells(block.size());
  std::size_t bytes = 0;
  const double deadline = thread_seconds() + allowance_;
  for (row_ = 0; row_ < cells.size(); ++row_) {
    if (sqlite3_step(statement_.get()) != SQLITE_ROW)
      throw DataError(block.where(row_), subject_ + " has failed",
                      sqlite3_errcode(database_.get()) == SQLITE_TOOBIG
                          ? fmt::format("a text in it passes the limit of {} bytes", max_value_bytes)
                          : sqlite3_errmsg(database_.get()));
    cells[row_] = result(block);
    sqlite3_reset(statement_.get());
    for (const DataError& fault : std::exchange(faults_, {})) problems_.add(fault);
    bytes += cells[row_].size;
    if (bytes > std::size_t{64} << 20U)
      throw DataError(block.where(row_), subject_ + " makes far more text than a table's cells hold");
    if ((row_ < 64 || row_ % 64 == 0) && thread_seconds() > deadline + (static_cast<double>(row_) * seconds_a_row))
      throw DataError(block.where(row_),
                      subject_ + " runs too long; the limit is 1 s, and 50 microseconds more for each row");
  }
  allowance_ = deadline + (static_cast<double>(cells.size()) * seconds_a_row) - thread_seconds();
  return cells;
}

}  // namespace muster::datasets
