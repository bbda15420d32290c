#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <muster/options.hpp>

namespace muster {

enum class Role { server, site, project_admin, org_admin, lead, member };
std::string_view to_string(Role role);
std::optional<Role> parse_role(std::string_view name);
constexpr bool is_admin(Role role) { return role >= Role::project_admin; }

/// Whether a participant can have this name, which becomes a folder's name and part of a certificate.
bool valid_name(std::string_view name);

/// A certificate's subject: the name is its CN, the organisation its O and the role its OU.
struct Identity {
  std::string name;
  std::string org;
  Role role = Role::site;
};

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
  std::vector<ServerAddress> servers;

  /// Throws InputError, naming the file and the fault.
  static Kit load(const std::filesystem::path& folder);
  /// Throws InputError, saying whose kit it is instead, unless `fits`.
  void require(bool fits, std::string_view holder) const;

  std::filesystem::path authority_file() const { return folder / "ca.pem"; }
  std::filesystem::path certificate_file() const { return folder / "cert.pem"; }
  std::filesystem::path key_file() const { return folder / "key.pem"; }

  /// ECDSA over SHA-256.
  std::string sign(std::string_view message) const;
  /// Returns who signed. Throws Error unless the certificate is this project's and the signature is its holder's.
  Identity verify(const std::string& certificate_pem, std::string_view message, std::string_view signature) const;
};

}  // namespace muster
