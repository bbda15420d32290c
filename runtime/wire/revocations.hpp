#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "core/base/clock.hpp"
#include "wire/messages.pb.h"
#include "wire/openssl.hpp"

namespace muster {

/// The revocations that one participant knows of. Each is signed by the authority or by a project admin, and they are
/// only ever added, so a list that is old or comes from a hostile server takes none away.
///
/// A revocation bars every certificate of a name. A later certificate escapes by listing the revocation's id, which
/// nobody can know beforehand, so no clock decides which came first. Safe from any thread.
class Revocations {
 public:
  static constexpr const char* file_name = "revocations.pem";

  /// It reads the list in `folder`, again whenever that changes. The authority must outlive this object.
  Revocations(X509& authority, const std::filesystem::path& folder);

  /// Reads the list in this folder too, and saves to it rather than to the first, which a service may not write to.
  void keep_in(const std::filesystem::path& folder);

  /// Why the certificate is barred. Empty if it is not. Like the rest, it throws InputError if a file is damaged.
  std::string objection(const Identity& holder);
  /// The ids that a certificate of this name must list.
  std::set<std::string> ids_for(const std::string& name);
  proto::RevocationList all();
  std::size_t count();

  struct Outcome {
    /// The names of those that are valid, whether new or not.
    std::vector<std::string> names;
    /// Why each of the others is not.
    std::vector<std::string> faults;
  };
  using Store = std::function<void(const std::string& id, const proto::Revocation& entry)>;
  /// Adds the valid entries, in memory. One whose signer it already holds a revocation of is not valid. `store` gets
  /// each valid one first, and what it throws passes.
  Outcome add(const proto::RevocationList& list, const Store& store = {});
  /// Adds entries that this participant has accepted before, from a store of its own.
  void restore(const proto::RevocationList& list);
  /// Writes all that it holds to its file, and returns that.
  std::filesystem::path save();

  /// `certificate` is the signer's, and is empty for the authority.
  static proto::RevocationList sign(const std::string& name, EVP_PKEY& key, const std::string& certificate);
  /// Throws InputError unless the file holds a list.
  static proto::RevocationList read(const std::filesystem::path& file);

 private:
  struct Source {
    std::filesystem::path file;
    std::filesystem::file_time_type read_at = std::filesystem::file_time_type::min();
  };

  void refresh(bool now = false);
  Outcome merge(const proto::RevocationList& list, bool held_before, const Store& store);
  void check_signature(const proto::Revocation& entry, bool held_before) const;
  std::string objection_held(const Identity& holder) const;

  X509& authority_;
  std::mutex mutex_;
  /// The last is the one that it saves to.
  std::vector<Source> sources_;
  Instant next_look_;
  proto::RevocationList list_;
  /// By name and id, when each was signed.
  std::map<std::string, std::map<std::string, std::int64_t>> times_;
};

}  // namespace muster
