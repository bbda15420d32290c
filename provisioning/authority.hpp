#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "wire/openssl.hpp"

namespace muster {

/// ECDSA on P-256, as all keys are.
openssl::Key new_key();
/// Only its owner can read the file.
void save_key(const std::filesystem::path& file, const openssl::Key& key);
/// Fills an empty subject.
void write_subject(X509_NAME& subject, const Identity& identity);

/// Whom the authority certifies.
struct Member {
  Identity identity;
  /// The names that a server or an edge serves under.
  std::vector<std::string> hosts;
  Duration valid_for{};
};

/// A project's certificate authority, in a folder with ca.pem, ca-key.pem, and members/NAME.yml for each participant.
class Authority {
 public:
  static void create(const std::string& project, const std::filesystem::path& folder);
  /// Throws InputError.
  explicit Authority(const std::filesystem::path& folder);

  std::string certificate_pem() const { return openssl::pem_of(*certificate_); }
  /// Notes who a participant is, which is all that a later request can get a certificate for.
  void enrol(const Member& member) const;
  /// Forgets every other member, which can then get no new certificate.
  void keep_only(const std::set<std::string>& names) const;
  bool has_member(const std::string& name) const { return exists(members_ / (name + ".yml")); }
  /// Throws InputError if there is none of that name.
  Member member(const std::string& name) const;
  /// Returns the certificate as PEM, and keeps a copy as members/NAME.pem. It outlives the authority's own revocations,
  /// and those that the member's identity lists.
  std::string issue(const Member& member, EVP_PKEY& key) const;
  /// Adds a revocation of the name's certificates so far to its list, and returns that list's file.
  std::filesystem::path revoke(const std::string& name) const;
  /// Why that list bars the certificate. Empty if it does not.
  std::string objection(const Identity& holder) const;
  /// The latest certificate of each member that has one, by name.
  std::vector<Identity> issued() const;

 private:
  std::filesystem::path members_;
  openssl::Certificate certificate_;
  openssl::Key key_;
};

}  // namespace muster
