#include <map>

#include <fmt/format.h>
#include <sqlite3.h>

#include <muster/error.hpp>

#include "core/base/machine_fault.hpp"
#include "store/sql.hpp"

namespace muster {
namespace {

int bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return sqlite3_bind_int64(statement, index, *integer);
  if (const auto* text = std::get_if<std::string>(&value))
    return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
  const std::string& bytes = std::get<SqlBytes>(value).bytes;
  return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_STATIC);
}

SqlValue column(sqlite3_stmt* row, int index) {
  const int type = sqlite3_column_type(row, index);
  if (type == SQLITE_INTEGER) return sqlite3_column_int64(row, index);
  const auto* start = static_cast<const char*>(sqlite3_column_blob(row, index));
  std::string contents(start, start + sqlite3_column_bytes(row, index));
  return type == SQLITE_TEXT ? SqlValue(std::move(contents)) : SqlBytes{std::move(contents)};
}

class Sqlite final : public Sql {
 public:
  explicit Sqlite(const std::filesystem::path& file) : file_(file) {
    sqlite3* handle = nullptr;
    const int opened = sqlite3_open_v2(file.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
    database_.reset(handle);
    check(opened);
    sqlite3_busy_timeout(handle, 10'000);
  }

  std::vector<SqlRow> run(const char* sql, const SqlRow& parameters) override {
    sqlite3_stmt* statement = prepared(sql);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> in_use(statement, sqlite3_reset);
    int index = 0;
    for (const SqlValue& parameter : parameters) check(bind(statement, ++index, parameter));
    std::vector<SqlRow> rows;
    int code = 0;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) {
      SqlRow& row = rows.emplace_back(sqlite3_column_count(statement));
      for (index = 0; SqlValue& value : row) value = column(statement, index++);
    }
    check(code);
    return rows;
  }

  void script(const std::string& sql) override {
    check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }
  std::string name() const override { return file_; }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;

  void check(int code) const {
    if (code == SQLITE_OK || code == SQLITE_DONE) return;
    const std::string cause = sqlite3_errmsg(database_.get());
    const bool of_system = code == SQLITE_IOERR || code == SQLITE_CANTOPEN;
    if (code != SQLITE_FULL && !(of_system && is_machine_fault(sqlite3_system_errno(database_.get()))))
      throw Error(fmt::format("{}: {}", file_, cause));
    note_machine_fault(cause);
    throw MachineFault(fmt::format("{}: {}", file_, cause));
  }

  sqlite3_stmt* prepared(const char* sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
    statements_.emplace(sql, Statement(statement, sqlite3_finalize));
    return statement;
  }

  std::string file_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  std::map<std::string_view, Statement> statements_;
};

}  // namespace

std::unique_ptr<Sql> connect_sqlite(const std::filesystem::path& file) { return std::make_unique<Sqlite>(file); }

}  // namespace muster
