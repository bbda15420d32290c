#pragma once

// Ownership and errors for OpenSSL's C API.

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include <openssl/evp.h>
#include <openssl/x509.h>

#include "wire/kit.hpp"

namespace muster::openssl {

template <auto Free>
struct Deleter {
  template <class T>
  void operator()(T* object) const {
    Free(object);
  }
};
template <class T, auto Free>
using Owned = std::unique_ptr<T, Deleter<Free>>;

using Certificate = Owned<X509, X509_free>;
using Key = Owned<EVP_PKEY, EVP_PKEY_free>;
using Bio = Owned<BIO, BIO_free_all>;

/// Empties this thread's error queue, and returns the reason of its first entry.
std::string take_error();
/// Throws Error with `what` and that reason unless `ok`.
void check(bool ok, std::string_view what);

/// These throw InputError, naming `origin` or the file.
Certificate parse_certificate(const std::string& pem, const std::string& origin);
Certificate load_certificate(const std::filesystem::path& file);
Key load_key(const std::filesystem::path& file);

/// Certificates start this long before they are issued, so that a machine whose clock is behind accepts them.
inline constexpr std::chrono::seconds clock_slack = std::chrono::days(1);

/// What `write`, one of OpenSSL's PEM_write_bio functions with its object, writes.
std::string pem(const std::function<int(BIO*)>& write);
std::string pem_of(const X509& certificate);
Bio reader(const std::string& text);

/// The subject's CN. Any certificate has one here.
std::string common_name(const X509& certificate);
std::int64_t start_of(const X509& certificate);
std::int64_t end_of(const X509& certificate);
/// Throws Error unless the authority issued it. It may have expired.
void require_issued_by(X509& authority, X509& certificate);
/// ECDSA over SHA-256.
std::string sign(EVP_PKEY& key, std::string_view message);
bool is_signed_by(const X509& certificate, std::string_view message, std::string_view signature);

/// Throws Error if it is not the subject of one of Muster's participants.
Identity identity_of(const X509_NAME& subject);
/// Who a certificate's subject says that its holder is. Throws Error if it is not one of Muster's.
Identity identity_of(const X509& certificate);

}  // namespace muster::openssl
