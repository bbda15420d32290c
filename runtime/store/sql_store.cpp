#include "store/sql_store.hpp"

#include <array>
#include <atomic>
#include <mutex>

#include <fmt/format.h>

#include <muster/error.hpp>

namespace muster {
namespace {

constexpr const char* add_checkpoint_sql = "INSERT INTO checkpoints VALUES ($1, $2, $3)";
constexpr const char* add_attempt_sql = "INSERT INTO attempts VALUES ($1, $2, $3)";

SqlBytes bytes_of(const google::protobuf::MessageLite& record) { return {record.SerializeAsString()}; }
std::int64_t ended(const proto::JobRecord& job) { return is_final(job.state()) ? 1 : 0; }

class SqlStore final : public Store {
 public:
  SqlStore(std::unique_ptr<Sql> sql, Epoch epoch) : sql_(std::move(sql)), epoch_(std::move(epoch)) {}

  void add_job(const proto::JobRecord& job, const Start* start) override {
    write([&] {
      run("INSERT INTO jobs VALUES ((SELECT coalesce(max(position), 0) + 1 FROM jobs), $1, $2, $3)",
          {job.id(), ended(job), bytes_of(job)});
      if (start == nullptr) return;
      run(add_checkpoint_sql, {job.id(), start->checkpoint.sequence(), bytes_of(start->checkpoint)});
      for (const proto::RoundRecord& attempt : start->attempts) add_attempt(job.id(), attempt);
    });
  }

  void update_job(const proto::JobRecord& job) override {
    write([&] {
      require_open(job.id());
      run("UPDATE jobs SET final = $1, record = $2 WHERE id = $3", {ended(job), bytes_of(job), job.id()});
    });
  }

  void delete_job(const std::string& job) override {
    write([&] {
      run("DELETE FROM jobs WHERE id = $1", {job});
      run("DELETE FROM checkpoints WHERE job = $1", {job});
      run("DELETE FROM attempts WHERE job = $1", {job});
    });
  }

  void commit(const std::string& job, const proto::Checkpoint& checkpoint, const proto::RoundRecord* attempt,
              const std::vector<std::int64_t>& drop) override {
    write([&] {
      require_open(job);
      const std::int64_t next = number("SELECT coalesce(max(sequence) + 1, 0) FROM checkpoints WHERE job = $1", {job});
      if (next != checkpoint.sequence())
        throw Error(fmt::format("job {} cannot commit round {}: the next is {}", job, checkpoint.sequence(), next));
      // Dropping first lets the new record reuse those pages, so fewer are written.
      for (const std::int64_t sequence : drop)
        run("DELETE FROM checkpoints WHERE job = $1 AND sequence = $2", {job, sequence});
      run(add_checkpoint_sql, {job, next, bytes_of(checkpoint)});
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
    return records<proto::Checkpoint>("SELECT record FROM checkpoints WHERE job = $1 ORDER BY sequence", {job});
  }

  std::vector<proto::RoundRecord> attempts(const std::string& job, std::size_t skip, std::size_t limit) override {
    const auto bounded = [](std::size_t count) {
      return static_cast<std::int64_t>(std::min<std::size_t>(count, INT64_MAX));
    };
    return records<proto::RoundRecord>(
        "SELECT record FROM attempts WHERE job = $1 AND position >= $2 ORDER BY position LIMIT $3",
        {job, bounded(skip), bounded(limit)});
  }

  std::size_t count_attempts(const std::string& job) override {
    const std::scoped_lock lock(mutex_);
    return next_position(job);
  }

  void put_participant(const proto::Participant& participant) override {
    write([&] { run(put_participant_sql, {participant.name(), bytes_of(participant)}); });
  }

  std::vector<proto::Participant> participants() override {
    return records<proto::Participant>("SELECT record FROM participants", {});
  }

  void add_revocation(const std::string& id, const std::string& record) override {
    write([&] { run(add_revocation_sql, {id, SqlBytes{record}}); });
  }

  std::vector<std::string> revocations() override {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> found;
    for (const SqlRow& row : run("SELECT record FROM revocations ORDER BY position"))
      found.push_back(std::get<SqlBytes>(row.at(0)).bytes);
    return found;
  }

  void require_folder() const override { epoch_.require_folder(); }
  bool lost() const override { return lost_; }
  std::string loss() const override { return lost_ ? loss_ : ""; }

 private:
  std::vector<SqlRow> run(const char* statement, const SqlRow& parameters = {}) {
    if (lost_) throw Error(loss_);
    try {
      return sql_->run(statement, parameters);
    } catch (const Error& error) {
      // A commit whose answer was lost may have happened, so what this server remembers can no longer be trusted.
      if (epoch_.leased) lose(error.what());
      throw;
    }
  }

  [[noreturn]] void lose(const std::string& cause) {
    if (!lost_) loss_ = cause;
    lost_ = true;
    throw Error(cause);
  }

  std::int64_t number(const char* statement, const SqlRow& parameters = {}) {
    return std::get<std::int64_t>(run(statement, parameters).at(0).at(0));
  }

  template <class Record>
  std::vector<Record> records(const char* statement, const SqlRow& parameters) {
    const std::scoped_lock lock(mutex_);
    std::vector<Record> found;
    for (const SqlRow& row : run(statement, parameters))
      if (!found.emplace_back().ParseFromString(std::get<SqlBytes>(row.at(0)).bytes))
        throw Error(sql_->name() + " holds a damaged record");
    return found;
  }

  void write(const std::function<void()>& changes) {
    const std::scoped_lock lock(mutex_);
    // A leader turns results away once its lease has run out, so a round that then times out has not failed.
    if (epoch_.leased && !epoch_.leased()) lose("its lease has run out");
    run(epoch_.leased ? "BEGIN" : "BEGIN IMMEDIATE");
    try {
      // The lock holds off a change of the number, but not the lease's renewal.
      if (number(epoch_.leased ? "SELECT number FROM epoch FOR KEY SHARE" : "SELECT number FROM epoch") !=
          epoch_.number)
        lose("another server has taken over " + sql_->name());
      changes();
      require_folder();
      run("COMMIT");
    } catch (...) {
      try {
        sql_->script("ROLLBACK");
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the failure has ended the transaction already
      }
      throw;
    }
  }

  void require_open(const std::string& job) {
    if (number("SELECT count(*) FROM jobs WHERE id = $1 AND final = 0", {job}) == 0)
      throw Error(fmt::format("job {} has ended, and cannot change", job));
  }

  std::int64_t next_position(const std::string& job) {
    return number("SELECT coalesce(max(position) + 1, 0) FROM attempts WHERE job = $1", {job});
  }

  void add_attempt(const std::string& job, const proto::RoundRecord& attempt) {
    run(add_attempt_sql, {job, next_position(job), bytes_of(attempt)});
  }

  std::mutex mutex_;
  const std::unique_ptr<Sql> sql_;
  const Epoch epoch_;
  std::atomic<bool> lost_ = false;
  std::string loss_;
};

}  // namespace

std::string store_schema(std::string_view bytes_type) {
  return fmt::format(R"(
    CREATE TABLE jobs (position BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, final BIGINT NOT NULL, record {0} NOT NULL);
    CREATE TABLE checkpoints (job TEXT NOT NULL, sequence BIGINT NOT NULL, record {0} NOT NULL, PRIMARY KEY (job, sequence));
    CREATE TABLE attempts (job TEXT NOT NULL, position BIGINT NOT NULL, record {0} NOT NULL, PRIMARY KEY (job, position));
    CREATE TABLE participants (name TEXT PRIMARY KEY, record {0} NOT NULL);
  )",
                     bytes_type) +
         store_migration(bytes_type);
}

std::string store_migration(std::string_view bytes_type) {
  return fmt::format(
      "CREATE TABLE IF NOT EXISTS revocations (position BIGINT PRIMARY KEY, id TEXT NOT NULL UNIQUE, record {} NOT "
      "NULL);",
      bytes_type);
}

void check_schema_version(const Sql& sql, std::int64_t found) {
  if (found > schema_version)
    throw InputError(fmt::format("{} has schema version {}, and this Muster reads up to {}; upgrade Muster", sql.name(),
                                 found, schema_version));
}

std::unique_ptr<Store> open_sql_store(std::unique_ptr<Sql> sql, Epoch epoch) {
  return std::make_unique<SqlStore>(std::move(sql), std::move(epoch));
}

std::unique_ptr<Store> open_sqlite_store(const std::filesystem::path& file, std::function<void()> require_folder) {
  std::unique_ptr<Sql> sql = connect_sqlite(file);
  const std::int64_t found = sql->number("PRAGMA user_version");
  check_schema_version(*sql, found);
  sql->script("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (found == 0)
    sql->script(
        fmt::format("BEGIN; CREATE TABLE epoch (number INTEGER NOT NULL); INSERT INTO epoch VALUES (0); {} PRAGMA "
                    "user_version = {}; COMMIT",
                    store_schema("BLOB"), schema_version));
  if (found == 1)
    sql->script(fmt::format("BEGIN; {} PRAGMA user_version = {}; COMMIT", store_migration("BLOB"), schema_version));
  const std::int64_t epoch = sql->number("UPDATE epoch SET number = number + 1 RETURNING number");
  return open_sql_store(std::move(sql), {.number = epoch, .require_folder = std::move(require_folder)});
}

void copy_store(Sql& from, Sql& to) {
  constexpr std::array tables{
      std::pair{"SELECT * FROM jobs LIMIT 100 OFFSET $1", "INSERT INTO jobs VALUES ($1, $2, $3, $4)"},
      std::pair{"SELECT * FROM checkpoints LIMIT 100 OFFSET $1", add_checkpoint_sql},
      std::pair{"SELECT * FROM attempts LIMIT 100 OFFSET $1", add_attempt_sql},
      std::pair{"SELECT * FROM participants LIMIT 100 OFFSET $1", put_participant_sql},
      std::pair{"SELECT id, record FROM revocations ORDER BY position LIMIT 100 OFFSET $1", add_revocation_sql}};
  for (const auto& [select, insert] : tables)
    for (std::int64_t done = 0;; done += 100) {
      const std::vector<SqlRow> rows = from.run(select, {done});
      if (rows.empty()) break;
      for (const SqlRow& row : rows) to.run(insert, row);
    }
}

}  // namespace muster
