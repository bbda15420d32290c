#include "wire/openssl.hpp"

#include <fmt/format.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include <muster/error.hpp>

#include "core/base/file.hpp"

namespace muster::openssl {
namespace {

std::int64_t seconds_of(const ASN1_TIME* time) {
  std::tm parts{};
  return ASN1_TIME_to_tm(time, &parts) == 1 ? timegm(&parts) : 0;
}

std::string field_at(const X509_NAME* subject, int index) {
  const ASN1_STRING* text = X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index));
  return {reinterpret_cast<const char*>(ASN1_STRING_get0_data(text)),
          static_cast<std::size_t>(ASN1_STRING_length(text))};
}

std::string subject_field(const X509_NAME* subject, int field) {
  const int index = X509_NAME_get_index_by_NID(subject, field, -1);
  return index < 0 ? "" : field_at(subject, index);
}

using Digest = Owned<EVP_MD_CTX, EVP_MD_CTX_free>;

const unsigned char* bytes_of(std::string_view text) { return reinterpret_cast<const unsigned char*>(text.data()); }

}  // namespace

std::string take_error() {
  const char* reason = ERR_reason_error_string(ERR_get_error());
  ERR_clear_error();
  return reason != nullptr ? reason : "no reason given";
}

void check(bool ok, std::string_view what) {
  if (!ok) throw Error(fmt::format("cannot {}: {}", what, take_error()));
}

Certificate parse_certificate(const std::string& pem, const std::string& origin) {
  Certificate certificate(PEM_read_bio_X509(reader(pem).get(), nullptr, nullptr, nullptr));
  if (!certificate) throw InputError(fmt::format("{} is not a PEM certificate: {}", origin, take_error()));
  return certificate;
}

Certificate load_certificate(const std::filesystem::path& file) {
  return parse_certificate(read_text(file), file.string());
}

Key load_key(const std::filesystem::path& file) {
  const std::string pem = read_text(file);
  const auto no_password = [](char*, int, int, void*) { return -1; };
  Key key(PEM_read_bio_PrivateKey(reader(pem).get(), nullptr, no_password, nullptr));
  if (!key) throw InputError(fmt::format("{} is not an unencrypted PEM private key: {}", file.string(), take_error()));
  return key;
}

std::string pem(const std::function<int(BIO*)>& write) {
  const Bio out(BIO_new(BIO_s_mem()));
  check(out && write(out.get()) == 1, "write PEM");
  char* text = nullptr;
  const long size = BIO_get_mem_data(out.get(), &text);
  return {text, static_cast<std::size_t>(size)};
}

std::string pem_of(const X509& certificate) {
  return pem([&](BIO* out) { return PEM_write_bio_X509(out, &certificate); });
}

Bio reader(const std::string& text) { return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size()))); }

std::string common_name(const X509& certificate) {
  return subject_field(X509_get_subject_name(&certificate), NID_commonName);
}

std::int64_t start_of(const X509& certificate) { return seconds_of(X509_get0_notBefore(&certificate)); }

std::int64_t end_of(const X509& certificate) { return seconds_of(X509_get0_notAfter(&certificate)); }

void require_issued_by(X509& authority, X509& certificate) {
  const Owned<X509_STORE, X509_STORE_free> trusted(X509_STORE_new());
  const Owned<X509_STORE_CTX, X509_STORE_CTX_free> chain(X509_STORE_CTX_new());
  check(X509_STORE_add_cert(trusted.get(), &authority) == 1 &&
            X509_STORE_set_flags(trusted.get(), X509_V_FLAG_NO_CHECK_TIME) == 1 &&
            X509_STORE_CTX_init(chain.get(), trusted.get(), &certificate, nullptr) == 1,
        "check a certificate");
  if (X509_verify_cert(chain.get()) == 1) return;
  take_error();
  throw Error(fmt::format("the certificate of {} is not valid for this project: {}", common_name(certificate),
                          X509_verify_cert_error_string(X509_STORE_CTX_get_error(chain.get()))));
}

std::string sign(EVP_PKEY& key, std::string_view message) {
  const Digest digest(EVP_MD_CTX_new());
  std::string signature(EVP_PKEY_get_size(&key), '\0');
  std::size_t size = signature.size();
  check(EVP_DigestSignInit(digest.get(), nullptr, EVP_sha256(), nullptr, &key) == 1 &&
            EVP_DigestSign(digest.get(), reinterpret_cast<unsigned char*>(signature.data()), &size, bytes_of(message),
                           message.size()) == 1,
        "sign");
  signature.resize(size);
  return signature;
}

bool is_signed_by(const X509& certificate, std::string_view message, std::string_view signature) {
  const Digest digest(EVP_MD_CTX_new());
  if (EVP_DigestVerifyInit(digest.get(), nullptr, EVP_sha256(), nullptr, X509_get0_pubkey(&certificate)) == 1 &&
      EVP_DigestVerify(digest.get(), bytes_of(signature), signature.size(), bytes_of(message), message.size()) == 1)
    return true;
  take_error();
  return false;
}

Identity identity_of(const X509_NAME& subject) {
  Identity identity{.name = subject_field(&subject, NID_commonName),
                    .org = subject_field(&subject, NID_organizationName),
                    .via = subject_field(&subject, NID_localityName)};
  const auto role = parse_role(subject_field(&subject, NID_organizationalUnitName));
  if (!role || !valid_name(identity.name))
    throw Error(fmt::format("the certificate of \"{}\" is not a Muster participant's", identity.name));
  identity.role = *role;
  for (int index = -1; (index = X509_NAME_get_index_by_NID(&subject, NID_dnQualifier, index)) >= 0;)
    identity.outlives.insert(field_at(&subject, index));
  return identity;
}

Identity identity_of(const X509& certificate) {
  Identity identity = identity_of(*X509_get_subject_name(&certificate));
  identity.issued = seconds_of(X509_get0_notBefore(&certificate)) + clock_slack.count();
  identity.expires = end_of(certificate);
  return identity;
}

}  // namespace muster::openssl
