// The rows of one query, which a read-only transaction streams.

#include <array>

#include <fmt/format.h>
#include <libpq-fe.h>

#include <muster/files.hpp>

#include "source.hpp"

namespace muster::datasets {
namespace {

using Answer = std::shared_ptr<PGresult>;

constexpr Oid boolean_type = 16;
/// date, timestamp and timestamptz.
constexpr std::array<Oid, 3> date_types{1082, 1114, 1184};

/// Without the last two, a query with no ORDER BY could give its rows in another order each time.
constexpr const char* begin_reading =
    "BEGIN READ ONLY; SET LOCAL DateStyle = ISO; SET LOCAL extra_float_digits = 3; "
    "SET LOCAL max_parallel_workers_per_gather = 0; SET LOCAL synchronize_seqscans = off";

std::string password_of(const TableSpec& spec) {
  std::string password;
  if (!spec.password_file.empty()) {
    const Bytes bytes = file_bytes(spec.password_file);
    std::string_view text = bytes.text().substr(bytes.text().starts_with("\ufeff") ? 3 : 0);
    password = take_line(text);
  } else if (const char* value = secure_getenv(spec.password_variable.c_str())) {
    password = value;
  }
  if (password.empty() && !(spec.password_file.empty() && spec.password_variable.empty()))
    throw DataError("site.yml", "the database's password is empty or not set",
                    spec.password_file.empty() ? "it should be in the environment variable " + spec.password_variable
                                               : spec.password_file.string());
  return password;
}

/// No message shows the URL, which may hold a password after all.
void check_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> options(PQconninfoParse(url.c_str(), nullptr),
                                                                             PQconninfoFree);
  if (!options)
    throw DataError("site.yml", "the dataset's \"url\" must be like postgresql://reader@db.example.org:5432/registry");
  const std::size_t at = url.rfind('@');
  bool has_password = at != std::string::npos && url.find(':', url.find("//")) < at;
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option)
    has_password = has_password || (option->val != nullptr && std::string_view(option->keyword) == "password");
  if (has_password)
    throw DataError("site.yml",
                    "the dataset's \"url\" holds a password; give it as password: {env: NAME} or {file: PATH}");
}

class PostgresqlSource final : public Source {
 public:
  explicit PostgresqlSource(const TableSpec& spec) {
    header_place = title = fmt::format("the query of \"{}\"", spec.split);
    check_url(spec.url);
    const std::string password = password_of(spec);
    // What the URL says replaces the keys before it.
    const std::array<const char*, 7> keys{
        "connect_timeout", "keepalives_idle", "application_name", "dbname", "password", "client_encoding", nullptr};
    const std::array<const char*, 7> values{"20", "30", "muster", spec.url.c_str(), password.c_str(), "UTF8", nullptr};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
    if (PQstatus(connection_.get()) != CONNECTION_OK)
      fail("the dataset's database cannot be reached, or refuses the site");
    PQsetNoticeProcessor(connection_.get(), [](void*, const char*) {}, nullptr);
    require(PQexec(connection_.get(), begin_reading));
    // A prepared statement is a single one, so it cannot end the transaction and go on.
    require(PQprepare(connection_.get(), "", spec.source.c_str(), 0, nullptr));
    const Answer shape = require(PQdescribePrepared(connection_.get(), ""));
    for (int column = 0; column < PQnfields(shape.get()); ++column)
      headings.push_back(heading(PQfname(shape.get(), column)));
    if (headings.empty())
      throw DataError(title,
                      "the dataset's query gives no columns; write one such as SELECT * FROM patients ORDER BY id");
  }

  std::optional<Block> next(const std::vector<std::size_t>& wanted) override {
    if (!std::exchange(sent_, true) &&
        (PQsendQueryPrepared(connection_.get(), "", 0, nullptr, nullptr, nullptr, 0) == 0 ||
         PQsetChunkedRowsMode(connection_.get(), static_cast<int>((block_cells / headings.size()) + 1)) == 0))
      fail(failed);
    PGresult* result = PQgetResult(connection_.get());
    if (result == nullptr) return std::nullopt;
    Block block{.prefix = title + ", row ", .storage = require(result)};
    for (int row = 0; row < PQntuples(result); ++row) {
      block.places.push_back(rows_);
      block.lines.push_back(++rows_);
    }
    for (const std::size_t place : wanted) {
      const auto column = static_cast<int>(place);
      const Oid type = PQftype(result, column);
      const Cell::Kind kind = std::ranges::count(date_types, type) > 0 ? Cell::Kind::text : Cell::Kind::raw;
      for (int row = 0; Cell& cell : block.columns.emplace_back(block.size())) {
        const std::string_view text = PQgetvalue(result, row++, column);
        cell = Cell::of(kind, type != boolean_type || text.empty() ? trimmed(text) : (text == "t" ? "true" : "false"));
      }
    }
    return block;
  }

 private:
  static constexpr const char* failed = "the dataset's query has failed";

  [[noreturn]] void fail(const char* cause) const {
    throw DataError(title, cause, heading(PQerrorMessage(connection_.get())));
  }

  Answer require(PGresult* result) const {
    Answer answer(result, PQclear);
    const ExecStatusType status = PQresultStatus(result);
    if (status != PGRES_COMMAND_OK && status != PGRES_TUPLES_OK && status != PGRES_TUPLES_CHUNK) fail(failed);
    return answer;
  }

  std::unique_ptr<PGconn, decltype(&PQfinish)> connection_{nullptr, PQfinish};
  bool sent_ = false;
  std::int64_t rows_ = 0;
};

}  // namespace

std::unique_ptr<Source> open_postgresql(const TableSpec& spec) { return std::make_unique<PostgresqlSource>(spec); }

}  // namespace muster::datasets
