#include <fmt/format.h>

#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/audit.hpp"
#include "core/base/digest.hpp"
#include "core/base/log.hpp"
#include "server/api/reports.hpp"
#include "store/backup.hpp"
#include "store/cluster_store.hpp"
#include "store/sql_store.hpp"
#include "terminal/table.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

struct BackupArguments {
  StartArguments server;
  ClusterAddress cluster;
  fs::path file;
  bool overwrite = false;

  Kit kit() const {
    Kit loaded = Kit::load(server.kit);
    loaded.require(loaded.identity.role == Role::server, "a server's");
    return loaded;
  }
  std::string project() const { return sha256(read_text(kit().authority_file())); }
};

/// Null if the workspace has no database. It is not migrated, since an older server may be using it.
std::unique_ptr<Sql> store_in(const fs::path& workspace) {
  if (!exists(workspace / "muster.db")) return nullptr;
  std::unique_ptr<Sql> store = connect_sqlite(workspace / "muster.db");
  const std::int64_t version = store->number("PRAGMA user_version");
  check_schema_version(*store, version);
  if (version == 1) store->script("CREATE TEMP TABLE revocations (position, id, record)");
  return version == 0 ? nullptr : std::move(store);
}

std::string describe_position(const JobPosition& job) {
  return fmt::format("{} at round {}", state_name(job.state), job.round);
}

void back_up(const BackupArguments& arguments) {
  if (is_directory(arguments.file))
    throw InputError(arguments.file.string() + " is a folder; --out names the file to write");
  if (exists(arguments.file) && !arguments.overwrite)
    throw InputError(arguments.file.string() + " exists; choose another name, or give --overwrite");
  const fs::path workspace = arguments.server.workspace_folder();
  const bool alone = arguments.cluster.url.empty();
  if (!alone && !exists(arguments.cluster.blobs / "cluster"))
    throw InputError(arguments.cluster.blobs.string() + " is not the folder of a cluster");
  if (alone && exists(migration_mark(workspace)))
    throw InputError("this workspace has moved to a cluster, so give --store and --blobs");
  const std::unique_ptr<Sql> store =
      alone ? store_in(workspace) : ClusterStore(arguments.cluster, arguments.project()).connect();
  if (!store)
    throw InputError(workspace.string() +
                     " has no muster.db; give the server's --workspace, or for a cluster --store and --blobs");
  const BackupSource source{*store, alone ? "BEGIN" : "BEGIN ISOLATION LEVEL REPEATABLE READ",
                            alone ? workspace : arguments.cluster.blobs, workspace / "audit.jsonl",
                            arguments.project()};
  for (const std::string& warning : write_backup(source, arguments.file)) fmt::print(stderr, "warning: {}\n", warning);
  fmt::print("{}\n", arguments.file.string());
  fmt::print(stderr, "It has {} with their models, so keep it private. It lacks the kit, which a restore needs too.\n",
             plural(Backup(arguments.file, source.project).positions().size(), "job"));
}

/// Prints each job that has yet to end, or that the restore changes. Returns how many it changes.
std::size_t print_changes(const std::map<std::string, JobPosition>& now,
                          const std::map<std::string, JobPosition>& restored) {
  std::map<std::string, JobPosition> all = now;
  all.insert(restored.begin(), restored.end());
  std::vector<Row> rows{{"ID", "NAME", "NOW", "RESTORED"}};
  std::size_t changed = 0;
  for (const auto& [id, job] : all) {
    const std::string before = now.contains(id) ? describe_position(now.at(id)) : "-";
    const std::string after = restored.contains(id) ? describe_position(restored.at(id)) : "gone";
    changed += now.contains(id) && before != after ? 1 : 0;
    if (now.contains(id) ? before != after : !is_final(job.state)) rows.push_back({id, job.name, before, after});
  }
  if (rows.size() > 1) print_table(rows);
  return changed;
}

/// What was there stays, in a folder beside it, which this returns.
fs::path replace_store(const fs::path& workspace, const fs::path& restored) {
  const fs::path aside = workspace / fmt::format("before-restore-{}", unix_time());
  for (const char* name : {"muster.db", "muster.db-wal", "muster.db-shm", "jobs", "migrated"}) {
    if (!exists(workspace / name)) continue;
    create_directories(aside);
    fs::rename(workspace / name, aside / name);
  }
  // The database comes last, so that a kill leaves none that names files which are missing.
  for (const char* name : {"jobs", "muster.db"})
    if (exists(restored / name)) fs::rename(restored / name, workspace / name);
  sync_folder(workspace);
  return aside;
}

void restore(const BackupArguments& arguments) {
  const Backup backup(arguments.file, arguments.project());
  for (const char* other : {"site", "edge"})
    if (exists(arguments.server.workspace_folder() / fmt::format("{}.log", other)))
      throw InputError(
          fmt::format("{} is the workspace of a site or an edge", arguments.server.workspace_folder().string()));
  const fs::path workspace = private_folder(arguments.server.workspace_folder());
  const File lock = File::lock(workspace, "server");
  const bool alone = arguments.cluster.url.empty();
  std::unique_ptr<Sql> later =
      alone ? store_in(workspace) : ClusterStore(arguments.cluster, arguments.project()).connect();
  const auto now = later ? positions_in(*later) : std::map<std::string, JobPosition>();
  fmt::print("The backup is of {}, and has {}.\n", format_time(backup.time()),
             plural(backup.positions().size(), "job"));
  const std::size_t changed = print_changes(now, backup.positions());
  if (!alone && !now.empty())
    throw InputError(later->name() + " has jobs; restore into an empty database and an empty folder");
  if (changed > 0 && !arguments.overwrite)
    throw InputError(
        fmt::format("this would undo the later work of {}; give --overwrite to do that", plural(changed, "job")));

  const TemporaryFolder draft(workspace);
  backup.unpack(draft.path(), later.get());
  later.reset();
  if (!alone)
    ClusterStore(arguments.cluster, arguments.project()).import_workspace(draft.path());
  else if (const fs::path aside = replace_store(workspace, draft.path()); exists(aside))
    fmt::print("What the workspace held is now in {}.\n", aside.string());
  if (!exists(workspace / "audit.jsonl") && exists(draft.path() / "audit.jsonl"))
    fs::rename(draft.path() / "audit.jsonl", workspace / "audit.jsonl");
  AuditLog(workspace).record(arguments.kit().identity.name, "server/restore", "ok",
                             {{"backup", format_time(backup.time())}});
  fmt::print(
      "Restored. Start the server, and its jobs go on. Later jobs, rounds and retunes are undone{}.\n"
      "Revocations come back from the first site that connects and knows of them. For any that only the authority "
      "knows of, run `muster cert deliver`.\n",
      now.empty() ? ", and so is any later `site disable`" : "");
}

}  // namespace

void add_backup_commands(CLI::App& server) {
  const std::array commands{
      add_command(server, "backup", "Copy a server's jobs into one file, even while it runs", back_up),
      add_command(server, "restore", "Put a stopped server back to a backup", restore)};
  for (const auto& [command, arguments] : commands) {
    add_kit_option(command, arguments.server.kit);
    command.add_option("--workspace", arguments.server.workspace, "The server's workspace (default: KIT/workspace)")
        ->type_name("DIR");
    add_cluster_options(command, arguments.cluster);
  }
  commands[0].first.add_option("--out", commands[0].second.file, "The file to write")->required()->type_name("FILE");
  add_overwrite_option(commands[0].first, commands[0].second.overwrite);
  commands[1]
      .first.add_option("backup", commands[1].second.file, "From `muster server backup`")
      ->required()
      ->type_name("FILE");
  commands[1].first.add_flag("--overwrite", commands[1].second.overwrite,
                             "Even if that undoes what jobs have done since");
}

}  // namespace muster::cli
