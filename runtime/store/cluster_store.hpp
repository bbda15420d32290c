#pragma once

#include <functional>
#include <mutex>

#include <muster/component.hpp>

#include "store/sql.hpp"
#include "store/store.hpp"

namespace muster {

/// What the servers of a cluster share.
struct ClusterAddress {
  /// Of PostgreSQL. Empty for a server that is on its own.
  std::string url;
  std::filesystem::path blobs;
};

/// The right to write. Its number grows each time that it is taken, and the database's clock ends it.
struct Lease {
  std::int64_t number = 0;
  /// Empty once it has run out.
  std::string holder;
};

struct ClusterMember {
  enum class State { serving, draining, drained, stopped };

  proto::ServerRecord record;
  State state = State::serving;
  Duration silent_for{};
};

/// The lease and the list of servers, in PostgreSQL. Safe from any thread. Methods throw Error while the database is
/// out of reach, and InputError if it or the folder is another cluster's. The first call makes the tables.
class ClusterStore {
 public:
  /// `project` tells one federation from another.
  ClusterStore(ClusterAddress address, std::string project)
      : address_(std::move(address)), project_(std::move(project)) {}

  Lease lease();
  /// Succeeds if the lease has run out, or still has the number `own`. Returns its new number, or 0.
  std::int64_t take(const std::string& holder, Duration time, std::int64_t own = 0);
  /// Returns false if it has been taken since. A time of 0 gives it up.
  bool renew(std::int64_t number, Duration time);
  /// A store that writes for as long as the lease has this number, and `valid` says so.
  std::unique_ptr<Store> open(std::int64_t number, std::function<bool()> valid = [] { return true; });

  void enrol(const proto::ServerRecord& server);
  /// Notes that the server is alive.
  void touch(const std::string& name);
  void set_state(const std::string& name, ClusterMember::State state);
  /// In order of name.
  std::vector<ClusterMember> members();

  /// A connection of its own.
  std::unique_ptr<Sql> connect() const;

  /// Copies a SQLite workspace that no server is using into a cluster that has no jobs. Returns how many jobs it had.
  std::size_t import_workspace(const std::filesystem::path& workspace);

 private:
  std::vector<SqlRow> run(const char* statement, const SqlRow& parameters = {});

  const ClusterAddress address_;
  const std::string project_;
  std::mutex mutex_;
  std::unique_ptr<Sql> sql_;
};

/// In a workspace whose jobs have moved to a cluster.
inline std::filesystem::path migration_mark(const std::filesystem::path& workspace) { return workspace / "migrated"; }

}  // namespace muster
