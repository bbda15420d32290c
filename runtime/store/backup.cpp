#include "store/backup.hpp"

#include <fmt/format.h>

#include "core/base/clock.hpp"
#include "core/base/disk.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "store/sql_store.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

constexpr int backup_format = 1;

template <class Record>
Record record_in(const SqlValue& value) {
  Record record;
  if (!record.ParseFromString(std::get<SqlBytes>(value).bytes)) throw Error("the database holds a damaged record");
  return record;
}

void add_file(Sql& backup, const std::string& path, const Bytes& contents) {
  constexpr std::size_t piece = std::size_t{4} << 20U;
  for (std::size_t offset = 0; offset == 0 || offset < contents.size(); offset += piece)
    backup.run("INSERT INTO files VALUES ($1, $2, $3)",
               {path, static_cast<std::int64_t>(offset),
                SqlBytes{std::string(contents.slice(offset, std::min(piece, contents.size() - offset)).text())}});
}

/// Adds the files that the checkpoint names to `blobs`, open, so that they outlast their removal. False if one has
/// gone.
bool open_blobs(const proto::Checkpoint& checkpoint, const fs::path& folder, std::map<std::string, Bytes>& blobs) {
  try {
    for (const proto::BlobRef* blob : blobs_of(checkpoint))
      if (!blob->name().empty() && !blobs.contains(blob->name()))
        blobs.emplace(blob->name(), file_bytes(folder / blob->name()));
    return true;
  } catch (const InputError&) {
    return false;
  }
}

/// Returns whether the job's last checkpoint is whole.
bool add_job(const BackupSource& source, const std::string& id, Sql& backup) {
  const fs::path folder = source.folder / "jobs" / id;
  // A commit removes the files of old checkpoints, and may come between reading one and opening its files.
  for (int tries_left = 100;; --tries_left) {
    source.store.script(source.begin);
    std::vector<SqlRow> checkpoints =
        source.store.run("SELECT * FROM checkpoints WHERE job = $1 ORDER BY sequence DESC", {id});
    std::map<std::string, Bytes> blobs;
    const auto is_whole = [&](const SqlRow& row) {
      return open_blobs(record_in<proto::Checkpoint>(row[2]), folder / "blobs", blobs);
    };
    const bool whole = checkpoints.empty() || is_whole(checkpoints.front());
    if (whole) std::erase_if(checkpoints, std::not_fn(is_whole));
    if (!whole && tries_left > 0) {
      source.store.script("COMMIT");
      continue;
    }
    if (!whole) std::ranges::for_each(checkpoints, is_whole);
    const std::vector<SqlRow> job = source.store.run("SELECT * FROM jobs WHERE id = $1", {id});
    const std::vector<SqlRow> attempts = source.store.run("SELECT * FROM attempts WHERE job = $1", {id});
    source.store.script("COMMIT");
    if (job.empty()) return true;  // it has been deleted meanwhile

    backup.run("INSERT INTO jobs VALUES ($1, $2, $3, $4)", job.front());
    for (const SqlRow& row : checkpoints) backup.run("INSERT INTO checkpoints VALUES ($1, $2, $3)", row);
    for (const SqlRow& row : attempts) backup.run("INSERT INTO attempts VALUES ($1, $2, $3)", row);
    for (const auto& [name, contents] : blobs) add_file(backup, fmt::format("jobs/{}/blobs/{}", id, name), contents);
    for (const std::string& part : real_disk().list(folder))
      for (const auto& entry : part != "blobs" && is_directory(folder / part)
                                   ? fs::recursive_directory_iterator(folder / part)
                                   : fs::recursive_directory_iterator())
        if (entry.is_regular_file() && !entry.path().filename().string().starts_with(".part-"))
          add_file(backup, entry.path().lexically_relative(source.folder), file_bytes(entry.path()));
    return whole;
  }
}

/// Those of `from` win.
void copy_access(Sql& from, Sql& to) {
  for (const SqlRow& row : from.run("SELECT * FROM participants", {})) to.run(put_participant_sql, row);
  for (const SqlRow& row : from.run("SELECT id, record FROM revocations ORDER BY position", {}))
    to.run(add_revocation_sql, row);
}

}  // namespace

std::map<std::string, JobPosition> positions_in(Sql& store) {
  std::map<std::string, JobPosition> positions;
  for (const SqlRow& row :
       store.run("SELECT record, (SELECT coalesce(max(sequence), 0) FROM checkpoints WHERE job = id) FROM jobs", {})) {
    const auto job = record_in<proto::JobRecord>(row[0]);
    positions[job.id()] = {job.name(), job.state(), std::get<std::int64_t>(row[1])};
  }
  return positions;
}

std::vector<std::string> write_backup(const BackupSource& source, const fs::path& file) {
  const TemporaryFolder draft(fs::absolute(file).parent_path());
  std::vector<std::string> warnings;
  {
    const std::unique_ptr<Sql> backup = connect_sqlite(draft.path() / "backup");
    backup->script("PRAGMA journal_mode = OFF; BEGIN; " + store_schema("BLOB") + R"(
      CREATE TABLE backup (format BIGINT NOT NULL, time BIGINT NOT NULL, project TEXT NOT NULL);
      CREATE TABLE files (path TEXT NOT NULL, position BIGINT NOT NULL, bytes BLOB NOT NULL, PRIMARY KEY (path, position)))");
    backup->run("INSERT INTO backup VALUES ($1, $2, $3)", {std::int64_t{backup_format}, unix_time(), source.project});
    for (const SqlRow& row : source.store.run("SELECT id FROM jobs ORDER BY position", {}))
      if (const auto& id = std::get<std::string>(row[0]); !add_job(source, id, *backup))
        warnings.push_back(
            fmt::format("a file of the last round of job {} is missing, and so the backup lacks it too", id));
    copy_access(source.store, *backup);
    if (exists(source.audit_log)) add_file(*backup, "audit.jsonl", file_bytes(source.audit_log));
    backup->script("COMMIT");
  }
  File::open(draft.path() / "backup").sync();
  fs::rename(draft.path() / "backup", file);
  sync_folder(draft.path().parent_path());
  return warnings;
}

Backup::Backup(const fs::path& file, const std::string& project) {
  File::open(file);
  SqlRow row;
  try {
    sql_ = connect_sqlite(file);
    row = sql_->run("SELECT format, time, project FROM backup", {}).at(0);
  } catch (const std::exception& error) {
    throw InputError(
        fmt::format("{} is not from `muster server backup`, or is cut short ({})", file.string(), error.what()));
  }
  require_known_format(file, static_cast<int>(std::get<std::int64_t>(row[0])), backup_format);
  if (std::get<std::string>(row[2]) != project)
    throw InputError(file.string() + " is the backup of a project with another authority than this kit's");
  time_ = std::get<std::int64_t>(row[1]);
}

void Backup::unpack(const fs::path& folder, Sql* later) const {
  for (const SqlRow& listed : sql_->run("SELECT DISTINCT path FROM files", {})) {
    const fs::path path = path_inside(folder, std::get<std::string>(listed[0]));
    real_disk().make_folders(path.parent_path());
    const File file = File::create(path, 0600);
    for (const SqlRow& piece : sql_->run("SELECT position FROM files WHERE path = $1 ORDER BY position", listed)) {
      const SqlRow row =
          sql_->run("SELECT bytes FROM files WHERE path = $1 AND position = $2", {listed[0], piece[0]}).at(0);
      file.write(std::get<std::int64_t>(piece[0]), std::as_bytes(std::span(std::get<SqlBytes>(row[0]).bytes)));
    }
    file.sync();
    sync_folder(path.parent_path());
  }
  open_sqlite_store(folder / "muster.db");
  const std::unique_ptr<Sql> store = connect_sqlite(folder / "muster.db");
  store->script("BEGIN");
  copy_store(*sql_, *store);
  if (later != nullptr) copy_access(*later, *store);
  store->script("COMMIT");
}

}  // namespace muster
