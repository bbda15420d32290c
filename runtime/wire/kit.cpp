#include "wire/kit.hpp"

#include <array>

#include <fmt/format.h>

#include "core/option_reader.hpp"
#include "wire/openssl.hpp"

namespace muster {
namespace {

constexpr std::array<std::string_view, 6> role_names{"server", "site", "project_admin", "org_admin", "lead", "member"};

using Digest = openssl::Owned<EVP_MD_CTX, EVP_MD_CTX_free>;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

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
  return {.name = entry.required<std::string>("name", "the server's name"),
          .hosts = entry.required<std::vector<std::string>>("hosts", "the names and addresses that participants dial"),
          .port = entry.get<std::uint16_t>("port", 8443, "the port that they dial", at_least(1))};
}

Kit Kit::load(const std::filesystem::path& folder) {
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
  for (Options* entry : reader.sections("servers", "where the servers are"))
    kit.servers.push_back(ServerAddress::read(*entry));
  reader.finish();
  if (kit.servers.empty()) reader.reject("servers", "the kit lists no server");
  kit.identity = openssl::identity_of(*openssl::load_certificate(kit.certificate_file()));
  return kit;
}

void Kit::require(bool fits, std::string_view holder) const {
  if (!fits)
    throw InputError(fmt::format("this needs {} kit, but {} belongs to {}, whose role is {}", holder, folder.string(),
                                 identity.name, to_string(identity.role)));
}

std::string Kit::sign(std::string_view message) const {
  const openssl::Key key = openssl::load_key(key_file());
  const Digest digest(EVP_MD_CTX_new());
  std::string signature(EVP_PKEY_get_size(key.get()), '\0');
  std::size_t size = signature.size();
  openssl::check(EVP_DigestSignInit(digest.get(), nullptr, EVP_sha256(), nullptr, key.get()) == 1 &&
                     EVP_DigestSign(digest.get(), reinterpret_cast<unsigned char*>(signature.data()), &size,
                                    bytes_of(message), message.size()) == 1,
                 "sign");
  signature.resize(size);
  return signature;
}

Identity Kit::verify(const std::string& certificate_pem, std::string_view message, std::string_view signature) const {
  const openssl::Certificate certificate = openssl::parse_certificate(certificate_pem, "the signer's certificate");
  const openssl::Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  const openssl::Owned<X509_STORE_CTX, X509_STORE_CTX_free> chain(X509_STORE_CTX_new());
  openssl::check(X509_STORE_add_cert(trusted.get(), openssl::load_certificate(authority_file()).get()) == 1 &&
                     X509_STORE_CTX_init(chain.get(), trusted.get(), certificate.get(), nullptr) == 1,
                 "check a certificate");
  if (X509_verify_cert(chain.get()) != 1)
    throw Error(fmt::format("the signer's certificate is not valid for this project: {}",
                            X509_verify_cert_error_string(X509_STORE_CTX_get_error(chain.get()))));
  const Digest digest(EVP_MD_CTX_new());
  if (EVP_DigestVerifyInit(digest.get(), nullptr, EVP_sha256(), nullptr, X509_get0_pubkey(certificate.get())) != 1 ||
      EVP_DigestVerify(digest.get(), bytes_of(signature), signature.size(), bytes_of(message), message.size()) != 1) {
    openssl::take_error();
    throw Error("the signature does not match what was signed");
  }
  return openssl::identity_of(*certificate);
}

}  // namespace muster
