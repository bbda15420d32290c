#include "store/store.hpp"

#include "core/base/digest.hpp"
#include "core/base/file.hpp"
#include "server/jobs/job_archive.hpp"
#include "store/cluster_store.hpp"
#include "support/check.hpp"
#include "support/postgres.hpp"

namespace muster::test {
namespace {

proto::Checkpoint checkpoint(std::int64_t sequence) {
  proto::Checkpoint made;
  made.set_sequence(sequence);
  return made;
}

struct Sqlite {
  std::unique_ptr<Store> open() const { return open_sqlite_store(folder.path() / "muster.db"); }
  std::unique_ptr<Sql> connect() const { return connect_sqlite(folder.path() / "muster.db"); }
  void pretend_to_be_later() const { connect()->script("PRAGMA user_version = 9"); }

  TemporaryFolder folder;
};

struct PostgreSql {
  std::unique_ptr<Store> open() const {
    ClusterStore cluster(address, "project");
    return cluster.open(cluster.take("server", {}));
  }
  std::unique_ptr<Sql> connect() const { return connect_postgres(address.url); }
  void pretend_to_be_later() const { connect()->script("UPDATE cluster SET version = 9"); }

  TemporaryFolder folder;
  ClusterAddress address{Postgres::shared().create_database(), folder.path()};
};

template <class Database>
struct OpenStore : Database {
  OpenStore() {
    job.set_id("j'; DROP TABLE jobs; --");
    store->add_job(job, nullptr);
  }

  std::unique_ptr<Store> store = Database::open();
  proto::JobRecord job;
  proto::RoundRecord attempt;
};

}  // namespace

TEST_CASE_TEMPLATE("a round commits only directly after the last, and a refused one leaves no trace", Database, Sqlite,
                   PostgreSql) {
  OpenStore<Database> database;
  database.store->commit(database.job.id(), checkpoint(0), nullptr, {});
  database.store->commit(database.job.id(), checkpoint(1), &database.attempt, {});
  CHECK_FAILS(database.store->commit(database.job.id(), checkpoint(1), &database.attempt, {0}), "the next is 2");
  CHECK_FAILS(database.store->commit(database.job.id(), checkpoint(3), &database.attempt, {0}), "the next is 2");
  database.store = database.open();
  CHECK(database.store->checkpoints(database.job.id()).size() == 2);
  CHECK(database.store->count_attempts(database.job.id()) == 1);
}

TEST_CASE_TEMPLATE("a writer of an earlier epoch can change nothing", Database, Sqlite, PostgreSql) {
  OpenStore<Database> database;
  database.connect()->script("UPDATE epoch SET number = number + 1");
  CHECK_FAILS(database.store->commit(database.job.id(), checkpoint(0), nullptr, {}), "another server has taken over");
  CHECK(database.store->lost());
  CHECK_FAILS(database.store->update_job(database.job), "another server has taken over");
  const auto successor = database.open();
  CHECK(successor->checkpoints(database.job.id()).empty());
}

TEST_CASE_TEMPLATE("a final state never changes, and no round follows it", Database, Sqlite, PostgreSql) {
  OpenStore<Database> database;
  database.job.set_state(proto::JobRecord::ABORTED);
  database.store->update_job(database.job);
  database.job.set_state(proto::JobRecord::COMPLETED);
  CHECK_FAILS(database.store->update_job(database.job), "has ended");
  CHECK_FAILS(database.store->commit(database.job.id(), checkpoint(0), nullptr, {}), "has ended");
  CHECK(database.store->jobs().at(0).state() == proto::JobRecord::ABORTED);
}

TEST_CASE_TEMPLATE("a database of a later schema is refused with both versions", Database, Sqlite, PostgreSql) {
  OpenStore<Database> database;
  database.pretend_to_be_later();
  CHECK_FAILS(database.open(), "has schema version 9, and this Muster reads up to 2");
}

TEST_CASE_TEMPLATE("old checkpoints go with their blobs, and a snapshot outlives them", Database, Sqlite, PostgreSql) {
  OpenStore<Database> database;
  JobArchive archive(*database.store, database.folder.path(), database.job.id());
  std::optional<JobArchive::Snapshot> first;
  for (int round = 0; round < 6; ++round) {
    proto::Checkpoint next = checkpoint(round);
    const Blob model(std::string(100'000, static_cast<char>('a' + round)));
    *next.mutable_model() = archive.blobs().put(model, sha256(model));
    archive.commit(next, nullptr, {});
    if (!first) first = archive.snapshot();
  }
  CHECK(database.store->checkpoints(database.job.id()).front().sequence() == 3);
  CHECK(std::distance(std::filesystem::directory_iterator(archive.folder() / "blobs"), {}) == 3);
  CHECK((first->files.at("model.safetensors").bytes.text() == std::string(100'000, 'a')));

  const proto::BlobRef last = archive.latest()->model();
  write_file(archive.folder() / "blobs" / last.name(), std::string(100'000, 'X'));
  CHECK_FAILS(archive.blobs().open_verified(last), "does not match its digest");
  write_file(archive.folder() / "blobs" / last.name(), std::string("model"));
  CHECK_FAILS(archive.snapshot(5), "has 5 bytes, but 100000 were stored");
  CHECK(archive.snapshot().checkpoint->sequence() == 4);
}

TEST_CASE_TEMPLATE("records come back whole and in order, whatever their bytes", Database, Sqlite, PostgreSql) {
  OpenStore<Database> database;
  proto::JobRecord second;
  second.set_id("a");
  second.set_name(std::string("\0\xff\\x'", 5));
  database.store->add_job(second, nullptr);
  for (int round = 0; round < 5; ++round) {
    database.attempt.set_round(round);
    database.store->record_failure("a", database.attempt);
  }
  proto::Participant participant;
  participant.set_name("site");
  database.store->put_participant(participant);
  participant.set_disabled(true);
  database.store->put_participant(participant);
  const auto store = database.open();
  CHECK(store->jobs().at(1).name() == second.name());
  CHECK(store->attempts("a", 0, 2).at(0).round() == 0);
  CHECK(store->attempts("a", 3, -1).at(1).round() == 4);
  CHECK(store->participants().at(0).disabled());
  store->delete_job("a");
  CHECK(store->jobs().size() == 1);
  CHECK(store->count_attempts("a") == 0);
}

TEST_CASE("a lease passes on only once it has run out, even from a leader that froze inside a transaction") {
  const PostgreSql database;
  ClusterStore cluster(database.address, "project");
  const std::int64_t first = cluster.take("a", std::chrono::hours(1));
  CHECK(cluster.take("b", std::chrono::hours(1)) == 0);
  const auto frozen = connect_postgres(database.address.url);
  frozen->script(
      fmt::format("SET application_name = 'muster lease {}'; BEGIN; SELECT FROM epoch FOR KEY SHARE", first));
  CHECK(cluster.renew(first, {}));
  CHECK(cluster.lease().holder.empty());
  CHECK(cluster.take("b", std::chrono::hours(1)) == first + 1);
  CHECK(!cluster.renew(first, std::chrono::hours(1)));
  CHECK(cluster.lease().holder == "b");
  CHECK_FAILS(frozen->script("COMMIT"), "the database");
}

TEST_CASE("a database goes with one folder and one project") {
  const PostgreSql database;
  const PostgreSql other;
  database.open();
  CHECK_FAILS(ClusterStore({database.address.url, other.folder.path()}, "project").lease(),
              "all servers must share one --blobs");
  CHECK_FAILS(ClusterStore(database.address, "another").lease(), "another authority");
  std::filesystem::create_directory(database.folder.path() / "jobs");
  CHECK_FAILS(ClusterStore({other.address.url, database.folder.path()}, "project").lease(), "holds jobs, but");
}

}  // namespace muster::test
