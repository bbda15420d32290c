#include "store/cluster_store.hpp"

#include <fmt/format.h>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "core/base/machine_fault.hpp"
#include "store/sql_store.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr const char* cluster_schema = R"(
  CREATE TABLE cluster (version BIGINT NOT NULL, id TEXT NOT NULL, project TEXT NOT NULL);
  CREATE TABLE epoch (number BIGINT PRIMARY KEY, holder TEXT NOT NULL, expires TIMESTAMPTZ NOT NULL);
  INSERT INTO epoch VALUES (0, '', '-infinity');
  CREATE TABLE servers (name TEXT PRIMARY KEY, state BIGINT NOT NULL, seen TIMESTAMPTZ NOT NULL, record BYTEA NOT NULL);
)";

/// Servers that start together must not all make or change the tables. Any number would do.
constexpr const char* one_at_a_time = "SELECT pg_advisory_xact_lock(120351215347058)";

std::int64_t integer(const SqlValue& value) { return std::get<std::int64_t>(value); }

}  // namespace

std::unique_ptr<Sql> ClusterStore::connect() const {
  std::unique_ptr<Sql> sql = connect_postgres(address_.url);

  sql->script(R"(SET lock_timeout = '5s'; SET idle_in_transaction_session_timeout = '1min';
                 SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off')");
  const fs::path mark = address_.blobs / "cluster";
  if (sql->number("SELECT count(to_regclass('cluster'))") == 0) {
    sql->script(fmt::format("BEGIN; {}", one_at_a_time));
    if (sql->number("SELECT count(*) FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'cluster'") ==
        0) {
      if (fs::exists(address_.blobs / "jobs"))
        throw InputError(fmt::format("{} holds jobs, but {} is empty; restore the database, or choose an empty folder",
                                     address_.blobs.string(), sql->name()));
      const std::string id = random_name();
      sql->script(cluster_schema + store_schema("BYTEA"));
      sql->run("INSERT INTO cluster VALUES ($1, $2, $3)", {schema_version, id, project_});
      write_file(mark, id);
    }
    sql->script("COMMIT");
  }
  const SqlRow cluster = sql->run("SELECT version, id, project FROM cluster", {}).at(0);
  check_schema_version(*sql, integer(cluster[0]));
  if (!fs::exists(mark) || read_text(mark) != std::get<std::string>(cluster[1]))
    throw InputError(fmt::format("{} is not the folder that goes with {}; all servers must share one --blobs",
                                 address_.blobs.string(), sql->name()));
  // A migration has no kit, and leaves the project to the first server.
  if (!project_.empty() && std::get<std::string>(cluster[2]) != project_ &&
      sql->run("UPDATE cluster SET project = $1 WHERE project IN ('', $1) RETURNING version", {project_}).empty())
    throw InputError(sql->name() + " belongs to a project with another authority");
  if (integer(cluster[0]) == 1)
    sql->script(fmt::format("BEGIN; {}; {} UPDATE cluster SET version = {}; COMMIT", one_at_a_time,
                            store_migration("BYTEA"), schema_version));
  return sql;
}

std::vector<SqlRow> ClusterStore::run(const char* statement, const SqlRow& parameters) {
  const std::scoped_lock lock(mutex_);
  if (!sql_) sql_ = connect();
  try {
    return sql_->run(statement, parameters);
  } catch (const Error&) {
    sql_.reset();
    throw;
  }
}

Lease ClusterStore::lease() {
  const SqlRow row =
      run("SELECT number, CASE WHEN expires > clock_timestamp() THEN holder ELSE '' END FROM epoch").at(0);
  return {integer(row[0]), std::get<std::string>(row[1])};
}

std::int64_t ClusterStore::take(const std::string& holder, Duration time, std::int64_t own) {
  // A leader that froze inside a transaction holds its locks until its connection ends.
  run(R"(SELECT pg_terminate_backend(pid) FROM pg_stat_activity, epoch WHERE (expires <= clock_timestamp() OR number = $1)
         AND datname = current_database() AND usename = current_user AND application_name = 'muster lease ' || number)",
      {own});
  const auto rows =
      run(R"(UPDATE epoch SET number = number + 1, holder = $1, expires = clock_timestamp() + $2 * interval '1ms'
                           WHERE expires <= clock_timestamp() OR number = $3 RETURNING number)",
          {holder, time.count(), own});
  return rows.empty() ? 0 : integer(rows[0][0]);
}

bool ClusterStore::renew(std::int64_t number, Duration time) {
  return !run("UPDATE epoch SET expires = clock_timestamp() + $1 * interval '1ms' WHERE number = $2 RETURNING number",
              {time.count(), number})
              .empty();
}

std::unique_ptr<Store> ClusterStore::open(std::int64_t number, std::function<bool()> valid) {
  std::unique_ptr<Sql> sql = connect();
  sql->script(fmt::format("SET application_name = 'muster lease {}'", number));
  // A share that is mounted again is another device, so only its mark tells it.
  const fs::path mark = address_.blobs / "cluster";
  const auto require_folder = [mark, id = read_text(mark)] {
    if (fs::exists(mark) && read_text(mark) == id) return;
    note_machine_fault("the shared folder is gone");
    throw MachineFault(
        fmt::format("the shared folder {} has been deleted, replaced or unmounted", mark.parent_path().string()));
  };
  return open_sql_store(std::move(sql), {number, std::move(valid), require_folder});
}

void ClusterStore::enrol(const proto::ServerRecord& server) {
  run(R"(INSERT INTO servers VALUES ($1, 0, clock_timestamp(), $2)
         ON CONFLICT (name) DO UPDATE SET state = 0, seen = excluded.seen, record = excluded.record)",
      {server.name(), SqlBytes{server.SerializeAsString()}});
}

void ClusterStore::touch(const std::string& name) {
  run("UPDATE servers SET seen = clock_timestamp() WHERE name = $1", {name});
}

void ClusterStore::set_state(const std::string& name, ClusterMember::State state) {
  run("UPDATE servers SET state = $1 WHERE name = $2 AND state < $1", {static_cast<std::int64_t>(state), name});
}

std::vector<ClusterMember> ClusterStore::members() {
  std::vector<ClusterMember> members;
  for (const SqlRow& row : run("SELECT state, (extract(epoch FROM clock_timestamp() - seen) * 1000)::bigint, record "
                               "FROM servers ORDER BY name")) {
    ClusterMember& member = members.emplace_back();
    member.state = static_cast<ClusterMember::State>(integer(row[0]));
    member.silent_for = Duration(integer(row[1]));
    if (!member.record.ParseFromString(std::get<SqlBytes>(row[2]).bytes))
      throw Error("the table of servers holds a damaged record");
  }
  return members;
}

std::size_t ClusterStore::import_workspace(const fs::path& workspace) {
  if (!fs::exists(workspace / "muster.db"))
    throw InputError(fmt::format("{} is not a server's workspace: it has no muster.db", workspace.string()));
  const File lock = File::lock(workspace, "server");
  const std::unique_ptr<Sql> from = connect_sqlite(workspace / "muster.db");
  const std::int64_t version = from->number("PRAGMA user_version");
  check_schema_version(*from, version);
  // The workspace stays as it is, so a table that its version lacks is stood in for.
  if (version == 1) from->script("CREATE TEMP TABLE revocations (position, id, record)");
  const std::unique_ptr<Sql> to = connect();
  const auto require_unused = [&] {
    if (to->number("SELECT count(*) FROM jobs") > 0)
      throw InputError(to->name() + " has jobs already; migrate into an empty one");
    if (const std::string leader = lease().holder; !leader.empty())
      throw InputError(fmt::format("{} is serving from {}; stop the cluster's servers first", leader, to->name()));
  };
  require_unused();
  if (fs::exists(workspace / "jobs")) copy_files(workspace / "jobs", address_.blobs / "jobs");
  to->script("BEGIN; SELECT FROM epoch FOR UPDATE");
  require_unused();
  copy_store(*from, *to);
  to->script("COMMIT");
  write_file(migration_mark(workspace), fmt::format("{}\n{}\n", to->name(), fs::absolute(address_.blobs).string()));
  return from->number("SELECT count(*) FROM jobs");
}

}  // namespace muster
