#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <muster/options.hpp>

namespace muster {

enum class Role { server, edge, site, project_admin, org_admin, lead, member };
std::string_view to_string(Role role);
std::optional<Role> parse_role(std::string_view name);
constexpr bool is_admin(Role role) { return role >= Role::project_admin; }
constexpr bool may_submit(Role role) { return role == Role::project_admin || role == Role::lead; }

/// Whether a participant can have this name, which becomes a folder's name and part of a certificate.
bool valid_name(std::string_view name);

/// What a certificate says. In its subject, the name is the CN, the organisation the O, the role the OU and `via` the
/// L.
struct Identity {
  std::string name;
  std::string org;
  Role role = Role::site;
  /// The edge that it dials, if any.
  std::string via;
  /// In seconds since 1970.
  std::int64_t issued = 0;
  std::int64_t expires = 0;
  /// The ids of the revocations of this name that the certificate was issued after. Each is a dnQualifier.
  std::set<std::string> outlives;

  /// Whether both are one participant's, with the same rights.
  bool same_as(const Identity& other) const {
    return name == other.name && org == other.org && role == other.role && via == other.via;
  }
  /// A sentence on the certificate's end if that is past, or within `ahead`. Otherwise empty.
  std::string expiry(std::chrono::seconds ahead = {}) const;
};

inline constexpr std::chrono::days warn_ahead(30);

/// Whether an admin may stop, change, download or delete a job of `owner`.
bool may_control(const Identity& admin, const Identity& owner);

/// From the keys `name`, `org`, `role` and `via`.
Identity read_identity(Options& entry);

class Keyring;

/// Where participants dial a server.
struct ServerAddress {
  std::string name;
  std::vector<std::string> hosts;
  std::uint16_t port = 0;

  /// An entry of `servers`, in project.yml or kit.yml.
  static ServerAddress read(Options& entry);
};

/// One participant's folder of credentials: kit.yml, ca.pem, cert.pem and key.pem.
struct Kit {
  static constexpr int format = 1;

  std::filesystem::path folder;
  std::string project;
  Identity identity;
  /// Whom it dials, or for a server all servers.
  std::vector<ServerAddress> servers;
  /// Where an edge listens.
  std::optional<ServerAddress> own;
  std::shared_ptr<Keyring> keyring;

  /// Throws InputError, naming the file and the fault.
  static Kit load(const std::filesystem::path& folder);
  /// The same for a kit that may still await its first certificate.
  static Kit load_unfinished(const std::filesystem::path& folder);
  /// Throws InputError, saying whose kit it is instead, unless `fits`.
  void require(bool fits, std::string_view holder) const;

  std::filesystem::path authority_file() const { return folder / "ca.pem"; }
  std::filesystem::path certificate_file() const { return folder / "cert.pem"; }
  std::filesystem::path key_file() const { return folder / "key.pem"; }

  /// The key of a certificate that has been requested, until that is installed.
  std::filesystem::path next_key_file() const { return folder / "next-key.pem"; }

  /// ECDSA over SHA-256.
  std::string sign(std::string_view message) const;
  /// Returns who signed. Throws Error unless the certificate is this project's and is not revoked, and the signature is
  /// its holder's.
  Identity verify(const std::string& certificate_pem, std::string_view message, std::string_view signature,
                  bool even_if_expired = false) const;
};

}  // namespace muster
