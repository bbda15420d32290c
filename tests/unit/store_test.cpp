#include "store/store.hpp"

#include <fstream>

#include "core/digest.hpp"
#include "core/file.hpp"
#include "server/job_archive.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

struct OpenStore {
  OpenStore() {
    job.set_id("j'; DROP TABLE jobs; --");
    store->add_job(job, nullptr);
  }
  static proto::Checkpoint checkpoint(std::int64_t sequence) {
    proto::Checkpoint made;
    made.set_sequence(sequence);
    return made;
  }

  TemporaryFolder folder;
  std::filesystem::path file = folder.path() / "muster.db";
  std::unique_ptr<Store> store = open_sqlite_store(file);
  proto::JobRecord job;
  proto::RoundRecord attempt;
};

}  // namespace

TEST_CASE_FIXTURE(OpenStore, "a round commits only directly after the last, and a refused one leaves no trace") {
  store->commit(job.id(), checkpoint(0), nullptr, {});
  store->commit(job.id(), checkpoint(1), &attempt, {});
  CHECK_FAILS(store->commit(job.id(), checkpoint(1), &attempt, {0}), "the next is 2");
  CHECK_FAILS(store->commit(job.id(), checkpoint(3), &attempt, {0}), "the next is 2");
  store = open_sqlite_store(file);
  CHECK(store->checkpoints(job.id()).size() == 2);
  CHECK(store->count_attempts(job.id()) == 1);
}

TEST_CASE_FIXTURE(OpenStore, "a writer of an earlier epoch can change nothing") {
  const auto successor = open_sqlite_store(file);
  CHECK_FAILS(store->commit(job.id(), checkpoint(0), nullptr, {}), "another server has taken over");
  CHECK_FAILS(store->update_job(job), "another server has taken over");
  CHECK(successor->checkpoints(job.id()).empty());
}

TEST_CASE_FIXTURE(OpenStore, "a final state never changes, and no round follows it") {
  job.set_state(proto::JobRecord::ABORTED);
  store->update_job(job);
  job.set_state(proto::JobRecord::COMPLETED);
  CHECK_FAILS(store->update_job(job), "has ended");
  CHECK_FAILS(store->commit(job.id(), checkpoint(0), nullptr, {}), "has ended");
  CHECK(store->jobs().at(0).state() == proto::JobRecord::ABORTED);
}

TEST_CASE_FIXTURE(OpenStore, "a database of a later schema is refused with both versions") {
  store.reset();
  // SQLite keeps user_version, big-endian, in bytes 60 to 63 of the file.
  std::fstream(file, std::ios::in | std::ios::out | std::ios::binary).seekp(63).put(9);
  CHECK_FAILS(open_sqlite_store(file), "has schema version 9, and this Muster reads up to 1");
}

TEST_CASE_FIXTURE(OpenStore, "old checkpoints go with their blobs, and a snapshot outlives them") {
  JobArchive archive(*store, folder.path(), job.id());
  std::optional<JobArchive::Snapshot> first;
  for (int round = 0; round < 6; ++round) {
    proto::Checkpoint next = checkpoint(round);
    const Blob model(std::string(100'000, static_cast<char>('a' + round)));
    *next.mutable_model() = archive.blobs().put(model, sha256(model));
    archive.commit(next, nullptr, {});
    if (!first) first = archive.snapshot();
  }
  CHECK(store->checkpoints(job.id()).front().sequence() == 3);
  CHECK(std::distance(std::filesystem::directory_iterator(archive.folder() / "blobs"), {}) == 3);
  CHECK((first->files.at("model.safetensors").bytes.text() == std::string(100'000, 'a')));

  const proto::BlobRef last = archive.latest()->model();
  write_file(archive.folder() / "blobs" / last.name(), std::string(100'000, 'X'));
  CHECK_FAILS(archive.blobs().open_verified(last), "does not match its digest");
  write_file(archive.folder() / "blobs" / last.name(), std::string("model"));
  CHECK_FAILS(archive.snapshot(5), "has 5 bytes, but 100000 were stored");
  CHECK(archive.snapshot().checkpoint->sequence() == 4);
}

}  // namespace muster::test
