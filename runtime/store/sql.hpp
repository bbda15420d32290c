#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <variant>
#include <vector>

namespace muster {

struct SqlBytes {
  std::string bytes;
};
using SqlValue = std::variant<std::int64_t, std::string, SqlBytes>;
using SqlRow = std::vector<SqlValue>;

/// A connection to SQLite or to PostgreSQL, for one thread at a time. Every failure is an Error that names the
/// database.
class Sql {
 public:
  virtual ~Sql() = default;
  /// One statement, whose text must outlive the connection. Its parameters are $1, $2 and so on, first used in that
  /// order.
  virtual std::vector<SqlRow> run(const char* statement, const SqlRow& parameters) = 0;
  virtual void script(const std::string& statements) = 0;
  /// For messages. It has no password.
  virtual std::string name() const = 0;

  /// The first value of the first row, or 0.
  std::int64_t number(const char* statement, const SqlRow& parameters = {}) {
    const std::vector<SqlRow> rows = run(statement, parameters);
    return rows.empty() ? 0 : std::get<std::int64_t>(rows[0][0]);
  }
};

/// Makes the file if need be.
std::unique_ptr<Sql> connect_sqlite(const std::filesystem::path& file);
/// Throws InputError if `url` is no PostgreSQL URL.
std::unique_ptr<Sql> connect_postgres(const std::string& url);

}  // namespace muster
