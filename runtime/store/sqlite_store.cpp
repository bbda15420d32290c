#include <map>
#include <mutex>
#include <variant>

#include <fmt/format.h>
#include <sqlite3.h>

#include <muster/error.hpp>

#include "store/store.hpp"

namespace muster {
namespace {

constexpr int schema_version = 1;
constexpr const char* schema = R"(
  CREATE TABLE epoch (number INTEGER NOT NULL);
  INSERT INTO epoch VALUES (0);
  CREATE TABLE jobs (position INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, final INTEGER NOT NULL, record BLOB NOT NULL);
  CREATE TABLE checkpoints (job TEXT NOT NULL, sequence INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (job, sequence));
  CREATE TABLE attempts (job TEXT NOT NULL, position INTEGER NOT NULL, record BLOB NOT NULL, PRIMARY KEY (job, position));
  CREATE TABLE participants (name TEXT PRIMARY KEY, record BLOB NOT NULL);
)";

class SqliteStore final : public Store {
 public:
  explicit SqliteStore(const std::filesystem::path& file) : file_(file) {
    sqlite3* handle = nullptr;
    const int opened = sqlite3_open_v2(file.c_str(), &handle, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, nullptr);
    database_.reset(handle);
    check(opened);
    sqlite3_busy_timeout(handle, 10'000);
    const std::int64_t found = number("PRAGMA user_version");
    if (found > schema_version)
      throw Error(fmt::format("{} has schema version {}, and this Muster reads up to {}; upgrade Muster", file_, found,
                              schema_version));
    script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
    if (found == 0) script(fmt::format("BEGIN; {} PRAGMA user_version = {}; COMMIT", schema, schema_version));
    epoch_ = number("UPDATE epoch SET number = number + 1 RETURNING number");
  }

  void add_job(const proto::JobRecord& job, const proto::Checkpoint* start) override {
    write([&] {
      run("INSERT INTO jobs (id, final, record) VALUES (?, ?, ?)", {job.id(), is_final(job.state()) ? 1 : 0, &job});
      if (start != nullptr) run("INSERT INTO checkpoints VALUES (?, ?, ?)", {job.id(), start->sequence(), start});
    });
  }

  void update_job(const proto::JobRecord& job) override {
    write([&] {
      require_open(job.id());
      run("UPDATE jobs SET final = ?, record = ? WHERE id = ?", {is_final(job.state()) ? 1 : 0, &job, job.id()});
    });
  }

  void delete_job(const std::string& job) override {
    write([&] {
      run("DELETE FROM jobs WHERE id = ?", {job});
      run("DELETE FROM checkpoints WHERE job = ?", {job});
      run("DELETE FROM attempts WHERE job = ?", {job});
    });
  }

  void commit(const std::string& job, const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt,
              const std::vector<std::int64_t>& drop) override {
    write([&] {
      require_open(job);
      const std::int64_t next = number("SELECT coalesce(max(sequence) + 1, 0) FROM checkpoints WHERE job = ?", {job});
      if (next != checkpoint.sequence())
        throw Error(fmt::format("job {} cannot commit round {}: the next is {}", job, checkpoint.sequence(), next));
      // Dropping first lets the new record reuse those pages, so fewer are written.
      for (const std::int64_t sequence : drop)
        run("DELETE FROM checkpoints WHERE job = ? AND sequence = ?", {job, sequence});
      run("INSERT INTO checkpoints VALUES (?, ?, ?)", {job, next, &checkpoint});
      if (attempt != nullptr) add_attempt(job, *attempt);
    });
  }

  void record_failure(const std::string& job, const proto::RoundRecord& attempt) override {
    write([&] { add_attempt(job, attempt); });
  }

  std::vector<proto::JobRecord> jobs() override {
    return records<proto::JobRecord>("SELECT record FROM jobs ORDER BY position", {});
  }

  std::vector<proto::Checkpoint> checkpoints(const std::string& job) override {
    return records<proto::Checkpoint>("SELECT record FROM checkpoints WHERE job = ? ORDER BY sequence", {job});
  }

  std::vector<proto::RoundRecord> attempts(const std::string& job, std::size_t skip, std::size_t limit) override {
    return records<proto::RoundRecord>(
        "SELECT record FROM attempts WHERE job = ? AND position >= ? ORDER BY position LIMIT ?",
        {job, static_cast<std::int64_t>(skip), static_cast<std::int64_t>(limit)});
  }

  std::size_t count_attempts(const std::string& job) override {
    const std::scoped_lock lock(mutex_);
    return next_position(job);
  }

  void put_participant(const proto::Participant& participant) override {
    write([&] { run("REPLACE INTO participants VALUES (?, ?)", {participant.name(), &participant}); });
  }

  std::vector<proto::Participant> participants() override {
    return records<proto::Participant>("SELECT record FROM participants", {});
  }

 private:
  using Parameter = std::variant<std::int64_t, std::string_view, const google::protobuf::MessageLite*>;
  using Statement = std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_finalize)>;
  using Parameters = std::initializer_list<Parameter>;

  void check(int code) const {
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE)
      throw Error(fmt::format("{}: {}", file_, sqlite3_errmsg(database_.get())));
  }

  void script(const std::string& sql) { check(sqlite3_exec(database_.get(), sql.c_str(), nullptr, nullptr, nullptr)); }

  int bind(sqlite3_stmt* statement, int index, const Parameter& parameter) {
    if (const auto* integer = std::get_if<std::int64_t>(&parameter))
      return sqlite3_bind_int64(statement, index, *integer);
    if (const auto* text = std::get_if<std::string_view>(&parameter))
      return sqlite3_bind_text64(statement, index, text->data(), text->size(), SQLITE_STATIC, SQLITE_UTF8);
    const std::string bytes = std::get<2>(parameter)->SerializeAsString();
    return sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), SQLITE_TRANSIENT);
  }

  sqlite3_stmt* prepared(const char* sql) {
    if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
    sqlite3_stmt* statement = nullptr;
    check(sqlite3_prepare_v2(database_.get(), sql, -1, &statement, nullptr));
    statements_.emplace(sql, Statement(statement, sqlite3_finalize));
    return statement;
  }

  void run(const char* sql, Parameters parameters = {}, const std::function<void(sqlite3_stmt*)>& each_row = {}) {
    sqlite3_stmt* statement = prepared(sql);
    const std::unique_ptr<sqlite3_stmt, decltype(&sqlite3_reset)> in_use(statement, sqlite3_reset);
    int index = 0;
    for (const Parameter& parameter : parameters) check(bind(statement, ++index, parameter));
    int code = 0;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) each_row(statement);
    check(code);
  }

  std::int64_t number(const char* sql, Parameters parameters = {}) {
    std::int64_t value = 0;
    run(sql, parameters, [&](sqlite3_stmt* row) { value = sqlite3_column_int64(row, 0); });
    return value;
  }

  template <class Record>
  std::vector<Record> records(const char* sql, Parameters parameters) {
    const std::scoped_lock lock(mutex_);
    std::vector<Record> found;
    run(sql, parameters, [&](sqlite3_stmt* row) {
      const void* bytes = sqlite3_column_blob(row, 0);
      if (!found.emplace_back().ParseFromArray(bytes, sqlite3_column_bytes(row, 0)))
        throw Error(file_ + " holds a damaged record");
    });
    return found;
  }

  void write(const std::function<void()>& changes) {
    const std::scoped_lock lock(mutex_);
    run("BEGIN IMMEDIATE");
    try {
      if (number("SELECT number FROM epoch") != epoch_) throw Error("another server has taken over " + file_);
      changes();
      run("COMMIT");
    } catch (...) {
      sqlite3_exec(database_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
      throw;
    }
  }

  void require_open(const std::string& job) {
    if (number("SELECT count(*) FROM jobs WHERE id = ? AND NOT final", {job}) == 0)
      throw Error(fmt::format("job {} has ended, and cannot change", job));
  }

  std::int64_t next_position(const std::string& job) {
    return number("SELECT coalesce(max(position) + 1, 0) FROM attempts WHERE job = ?", {job});
  }

  void add_attempt(const std::string& job, const proto::RoundRecord& attempt) {
    run("INSERT INTO attempts VALUES (?, ?, ?)", {job, next_position(job), &attempt});
  }

  std::string file_;
  std::mutex mutex_;
  std::unique_ptr<sqlite3, decltype(&sqlite3_close)> database_{nullptr, sqlite3_close};
  std::map<std::string_view, Statement> statements_;
  std::int64_t epoch_ = 0;
};

}  // namespace

std::unique_ptr<Store> open_sqlite_store(const std::filesystem::path& file) {
  return std::make_unique<SqliteStore>(file);
}

}  // namespace muster
