#include "provisioning/authority.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/ec.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "core/digest.hpp"
#include "core/file.hpp"
#include "wire/socket.hpp"

namespace muster {
namespace {

using openssl::Certificate;
using openssl::check;
using openssl::Key;

constexpr std::chrono::years authority_lifetime(20);
/// Certificates start in the past, so that a machine whose clock is behind accepts them.
constexpr std::chrono::seconds clock_slack = std::chrono::days(1);

Key new_key() {
  Key key(EVP_EC_gen("P-256"));
  check(key != nullptr, "make a key");
  return key;
}

template <class Write>
std::string pem(Write write) {
  const openssl::Bio out(BIO_new(BIO_s_mem()));
  check(out && write(out.get()) == 1, "write PEM");
  char* text = nullptr;
  const long size = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

std::string pem_of(const Certificate& certificate) {
  return pem([&](BIO* out) { return PEM_write_bio_X509(out, certificate.get()); });
}

std::string pem_of(const Key& key) {
  return pem([&](BIO* out) { return PEM_write_bio_PrivateKey(out, key.get(), nullptr, nullptr, 0, nullptr, nullptr); });
}

using Fields = std::vector<std::pair<int, std::string>>;

/// With no issuer, the certificate signs itself.
Certificate make_certificate(const Fields& subject, const Fields& extensions, std::chrono::seconds lifetime,
                             const Key& key, X509* issuer, const Key& issuer_key) {
  Certificate certificate(X509_new());
  X509* made = certificate.get();
  check(made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), random_id()) == 1 &&
            X509_gmtime_adj(X509_getm_notBefore(made), -clock_slack.count()) != nullptr &&
            X509_gmtime_adj(X509_getm_notAfter(made), lifetime.count()) != nullptr &&
            X509_set_pubkey(made, key.get()) == 1,
        "make a certificate");
  for (const auto& [field, text] : subject)
    check(text.empty() ||
              X509_NAME_add_entry_by_NID(X509_get_subject_name(made), field, MBSTRING_UTF8,
                                         reinterpret_cast<const unsigned char*>(text.c_str()), -1, -1, 0) == 1,
          fmt::format("put \"{}\" into a certificate", text));
  if (issuer == nullptr) issuer = made;
  check(X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1, "name a certificate's issuer");

  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, made, nullptr, nullptr, 0);
  for (const auto& [kind, text] : extensions) {
    const openssl::Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, kind, text.c_str()));
    check(extension && X509_add_ext(made, extension.get(), -1) == 1,
          fmt::format("put \"{}\" into a certificate", text));
  }
  check(X509_sign(made, issuer_key.get(), EVP_sha256()) > 0, "sign a certificate");
  return certificate;
}

}  // namespace

Authority Authority::create(const std::string& project) {
  Key key = new_key();
  Certificate certificate = make_certificate(
      {{NID_organizationName, project}, {NID_commonName, "Muster authority " + random_name().substr(0, 8)}},
      {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
       {NID_key_usage, "critical,keyCertSign,cRLSign"},
       {NID_subject_key_identifier, "hash"}},
      authority_lifetime, key, nullptr, key);
  return {std::move(certificate), std::move(key)};
}

Authority Authority::load(const std::filesystem::path& folder) {
  Authority authority(openssl::load_certificate(folder / "ca.pem"), openssl::load_key(folder / "ca-key.pem"));
  if (X509_check_private_key(authority.certificate_.get(), authority.key_.get()) != 1)
    throw InputError(
        fmt::format("in {}, ca-key.pem is not the key of ca.pem: {}", folder.string(), openssl::take_error()));
  return authority;
}

void Authority::save(const std::filesystem::path& folder) const {
  write_file(folder / "ca-key.pem", pem_of(key_), 0600);
  write_file(folder / "ca.pem", certificate_pem());
}

std::string Authority::certificate_pem() const { return pem_of(certificate_); }

Credentials Authority::issue(const Identity& identity, const std::vector<std::string>& hosts,
                             Duration valid_for) const {
  Fields extensions{{NID_basic_constraints, "critical,CA:FALSE"},
                    {NID_key_usage, "critical,digitalSignature"},
                    {NID_ext_key_usage, identity.role == Role::server ? "serverAuth" : "clientAuth"},
                    {NID_subject_key_identifier, "hash"},
                    {NID_authority_key_identifier, "keyid"}};
  std::vector<std::string> names;
  names.reserve(hosts.size());
  for (const std::string& host : hosts) names.push_back((is_ip_address(host) ? "IP:" : "DNS:") + host);
  if (!names.empty()) extensions.emplace_back(NID_subject_alt_name, fmt::to_string(fmt::join(names, ",")));

  const Key key = new_key();
  const Fields subject{{NID_organizationName, identity.org},
                       {NID_organizationalUnitName, std::string(to_string(identity.role))},
                       {NID_commonName, identity.name}};
  const auto lifetime = std::chrono::duration_cast<std::chrono::seconds>(valid_for);
  return {pem_of(make_certificate(subject, extensions, lifetime, key, certificate_.get(), key_)), pem_of(key)};
}

}  // namespace muster
