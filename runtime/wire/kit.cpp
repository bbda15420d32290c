#include "wire/kit.hpp"

#include <array>

#include <fmt/format.h>

#include "core/base/clock.hpp"
#include "core/job/option_reader.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

constexpr std::array<std::string_view, 7> role_names{"server",    "edge", "site",  "project_admin",
                                                     "org_admin", "lead", "member"};

}  // namespace

std::string_view to_string(Role role) { return role_names.at(static_cast<std::size_t>(role)); }

std::optional<Role> parse_role(std::string_view name) {
  const auto* found = std::ranges::find(role_names, name);
  return found == role_names.end() ? std::nullopt : std::optional(static_cast<Role>(found - role_names.begin()));
}

bool valid_name(std::string_view name) {
  const auto plain = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9'); };
  return !name.empty() && name.size() <= 64 && plain(name.front()) && std::ranges::all_of(name, [&](char c) {
    return plain(c) || std::string_view("-_.@").find(c) != std::string_view::npos;
  });
}

ServerAddress ServerAddress::read(Options& entry) {
  return {.name = entry.required<std::string>("name", "the participant's name"),
          .hosts = entry.required<std::vector<std::string>>(
              "hosts", "the names and IP addresses that others dial, which go into its certificate"),
          .port = entry.get<std::uint16_t>("port", 8443, "the port that others dial", at_least(1))};
}

std::string Identity::expiry(std::chrono::seconds ahead) const {
  const std::int64_t left = expires - unix_time();
  if (left >= ahead.count()) return "";
  return fmt::format("the certificate of {} {} on {}; renew it with `muster cert request`, `sign` and `install`", name,
                     left < 0 ? "expired" : "expires", format_time(expires));
}

bool may_control(const Identity& admin, const Identity& owner) {
  return admin.role == Role::project_admin || (admin.role == Role::lead && admin.name == owner.name) ||
         (admin.role == Role::org_admin && !admin.org.empty() && admin.org == owner.org);
}

Identity read_identity(Options& entry) {
  return {.name = entry.required<std::string>("name", "the participant's name"),
          .org = entry.get<std::string>("org", "", "its organisation"),
          .role = *parse_role(entry.choice("role", {role_names.begin(), role_names.end()}, "its role")),
          .via = entry.get<std::string>("via", "", "the edge that it dials")};
}

Kit Kit::load_unfinished(const std::filesystem::path& folder) {
  if (!std::filesystem::exists(folder)) throw InputError("there is no folder " + folder.string());
  if (!std::filesystem::exists(folder / "kit.yml"))
    throw InputError(fmt::format(
        "{} is not a kit: it has no kit.yml; `muster provision` makes a kit for each participant", folder.string()));
  Kit kit{.folder = std::filesystem::absolute(folder)};
  Setting root = load_yaml(folder / "kit.yml");
  OptionSource source;
  OptionReader reader(root, "a kit", source);
  if (const int found = reader.required<int>("format", "the kit's format"); found > format)
    reader.reject("format",
                  fmt::format("the kit has format {}, and this Muster reads up to {}; upgrade Muster", found, format));
  kit.project = reader.required<std::string>("project", "the project's name");
  if (Options* entry = reader.optional_section("holder", "whose certificate to ask for"))
    kit.identity = read_identity(*entry);
  if (Options* entry = reader.optional_section("listens", "where an edge is")) kit.own = ServerAddress::read(*entry);
  for (Options* entry : reader.sections("servers", "where the servers are"))
    kit.servers.push_back(ServerAddress::read(*entry));
  reader.finish();
  if (kit.servers.empty()) reader.reject("servers", "the kit lists no server");
  if (kit.identity.name.empty() || std::filesystem::exists(kit.certificate_file()))
    kit.identity = openssl::identity_of(*openssl::load_certificate(kit.certificate_file()));
  kit.keyring = std::make_shared<Keyring>(kit);
  return kit;
}

Kit Kit::load(const std::filesystem::path& folder) {
  Kit kit = load_unfinished(folder);
  if (kit.identity.expires == 0)
    throw InputError(
        fmt::format("the kit {} has no certificate yet; ask for one with `muster cert request`", folder.string()));
  return kit;
}

void Kit::require(bool fits, std::string_view holder) const {
  if (!fits)
    throw InputError(fmt::format("this needs {} kit, but {} belongs to {}, whose role is {}", holder, folder.string(),
                                 identity.name, to_string(identity.role)));
}

std::string Kit::sign(std::string_view message) const { return openssl::sign(*keyring->own()->key, message); }

Identity Kit::verify(const std::string& certificate_pem, std::string_view message, std::string_view signature,
                     bool even_if_expired) const {
  const auto signer = keyring->vouch_for(certificate_pem);
  if (const std::string ended = signer->identity.expiry(); !ended.empty() && !even_if_expired) throw Error(ended);
  if (const std::string revoked = keyring->revocations().objection(signer->identity); !revoked.empty())
    throw Error(revoked);
  if (!openssl::is_signed_by(*signer->certificate, message, signature))
    throw Error("the signature does not match what was signed");
  return signer->identity;
}

}  // namespace muster
