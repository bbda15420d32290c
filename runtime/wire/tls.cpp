#include "wire/tls.hpp"

#include <array>
#include <csignal>
#include <system_error>

#include <arpa/inet.h>
#include <fmt/format.h>
#include <linux/sockios.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <muster/text.hpp>

#include "wire/keyring.hpp"

namespace muster {
namespace {

/// A TLS record holds 16 KiB, so buffering in both directions saves fifteen system calls in sixteen.
constexpr int buffer_bytes = 256 << 10;
/// About 128 MiB, which is far below the limit, so that tests and ordinary jobs change keys too.
constexpr std::size_t records_for_a_key = 8192;

std::vector<std::string> host_names(const X509* certificate) {
  const openssl::Owned<GENERAL_NAMES, GENERAL_NAMES_free> entries(
      static_cast<GENERAL_NAMES*>(X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr)));
  std::vector<std::string> names;
  for (int i = 0; i < sk_GENERAL_NAME_num(entries.get()); ++i) {
    int type = 0;
    const auto* value =
        static_cast<const ASN1_STRING*>(GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(entries.get(), i), &type));
    if (type != GEN_DNS && type != GEN_IPADD) continue;
    const std::string bytes(reinterpret_cast<const char*>(ASN1_STRING_get0_data(value)), ASN1_STRING_length(value));
    std::array<char, INET6_ADDRSTRLEN> address{};
    if (type == GEN_DNS)
      names.push_back(bytes);
    else if (bytes.size() == 4 || bytes.size() == 16)
      names.emplace_back(
          inet_ntop(bytes.size() == 4 ? AF_INET : AF_INET6, bytes.data(), address.data(), address.size()));
  }
  return names;
}

/// What a message needs of a certificate that fails its check, since OpenSSL discards the certificate itself.
struct Rejected {
  std::vector<std::string> hosts;
  Identity holder;
};

int note_rejection(int ok, X509_STORE_CTX* chain) {
  const auto* ssl = static_cast<SSL*>(X509_STORE_CTX_get_ex_data(chain, SSL_get_ex_data_X509_STORE_CTX_idx()));
  auto* rejected = static_cast<Rejected*>(SSL_get_app_data(ssl));
  if (const X509* faulty = X509_STORE_CTX_get_current_cert(chain); ok == 0 && rejected != nullptr && faulty != nullptr)
    *rejected = {host_names(faulty), {.name = openssl::common_name(*faulty), .expires = openssl::end_of(*faulty)}};
  return ok;
}

std::string describe_protocol_error() {
  const int reason = ERR_GET_REASON(ERR_peek_error());
  const std::string text = openssl::take_error();
  if (reason == SSL_R_TLSV1_ALERT_UNKNOWN_CA || reason == SSL_R_TLSV1_ALERT_DECRYPT_ERROR)
    return "the peer does not trust this kit's authority (" + text + ")";
  if (reason == SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE) return "the peer showed no certificate";
  return "TLS failed: " + text;
}

std::shared_ptr<SSL_CTX> make_context(const Keyring& keyring, const Credentials& own) {
  std::shared_ptr<SSL_CTX> made(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = made.get();
  openssl::check(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
                     SSL_CTX_set_ciphersuites(
                         context, "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256") == 1 &&
                     X509_STORE_add_cert(SSL_CTX_get_cert_store(context), keyring.authority().get()) == 1 &&
                     SSL_CTX_use_certificate(context, own.certificate.get()) == 1 &&
                     SSL_CTX_use_PrivateKey(context, own.key.get()) == 1,
                 "set up TLS");
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, note_rejection);
  // Without resumption, every connection checks certificates afresh. Messages carry lengths, so a cut is noticed.
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  SSL_CTX_set_read_ahead(context, 1);
  SSL_CTX_set_default_read_buffer_len(context, buffer_bytes);
  return made;
}

}  // namespace

struct TlsContext::State {
  std::shared_ptr<Keyring> keyring;
  std::mutex mutex;
  std::shared_ptr<const Credentials> own;
  std::shared_ptr<SSL_CTX> context;

  SSL* new_connection() {
    const std::scoped_lock lock(mutex);
    return SSL_new(context.get());
  }
};

TlsContext::TlsContext(const Kit& kit) : state_(std::make_shared<State>(kit.keyring)) {
  // OpenSSL writes to sockets without MSG_NOSIGNAL.
  std::signal(SIGPIPE, SIG_IGN);
  refresh();
}

bool TlsContext::refresh() {
  const std::scoped_lock lock(state_->mutex);
  auto own = state_->keyring->own();
  if (own == state_->own) return false;
  state_->context = make_context(*state_->keyring, *own);
  state_->own = std::move(own);
  return true;
}

TlsStream::TlsStream(const TlsContext& context, Descriptor socket)
    : socket_(std::move(socket)), ssl_(context.state_->new_connection(), SSL_free) {
  openssl::Bio in(BIO_new_socket(socket_.get(), BIO_NOCLOSE));
  openssl::Bio out(BIO_push(BIO_new(BIO_f_buffer()), BIO_new_socket(socket_.get(), BIO_NOCLOSE)));
  openssl::check(ssl_ && in && out && BIO_set_write_buffer_size(out.get(), buffer_bytes) == 1,
                 "set up a TLS connection");
  SSL_set_bio(ssl_.get(), in.release(), out.release());
}

template <class Call>
bool TlsStream::attempt(Call call) {
  for (int queued = -1;;) {
    ERR_clear_error();
    errno = 0;
    const int outcome = call();
    if (outcome == 1) return true;
    const int cause = errno;
    const int fault = SSL_get_error(ssl_.get(), outcome);
    if (fault == SSL_ERROR_SSL) throw NetworkError(describe_protocol_error());
    if (cause == EINTR) continue;
    if (cause == EAGAIN) {
      // On a slow link, what was written long ago may still be leaving, and that is progress too.
      int unsent = 0;
      if (ioctl(socket_.get(), SIOCOUTQ, &unsent) != 0 || std::max(queued, 0) == unsent)
        throw NetworkError("the connection stalled");
      queued = unsent;
      continue;
    }
    if (fault == SSL_ERROR_ZERO_RETURN || cause == 0) return false;
    throw NetworkError(std::generic_category().message(cause));
  }
}

Identity TlsStream::handshake(int (*step)(SSL*), const std::string& host) {
  Rejected rejected;
  SSL_set_app_data(ssl_.get(), &rejected);
  try {
    if (!attempt([&] { return step(ssl_.get()); })) throw NetworkError("the peer hung up during the TLS handshake");
    SSL_set_app_data(ssl_.get(), nullptr);
    return openssl::identity_of(*SSL_get0_peer_certificate(ssl_.get()));
  } catch (const Error& error) {
    const long verdict = SSL_get_verify_result(ssl_.get());
    if (verdict == X509_V_OK) throw NetworkError(error.what());
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
      throw NetworkError(
          fmt::format("the server's certificate is not for {}; it is for {}", host, list_names(rejected.hosts, 100)));
    if (verdict == X509_V_ERR_CERT_HAS_EXPIRED) throw NetworkError(rejected.holder.expiry(std::chrono::seconds(1)));
    if (verdict == X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN || verdict == X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY)
      throw NetworkError(
          "the peer's certificate is not valid for this project: the two kits come from different authorities");
    throw NetworkError(fmt::format("the peer's certificate is not valid for this project: {}",
                                   X509_verify_cert_error_string(verdict)));
  }
}

Identity TlsStream::accept() { return handshake(SSL_accept, ""); }

Identity TlsStream::connect(const std::string& host) {
  X509_VERIFY_PARAM* rules = SSL_get0_param(ssl_.get());
  X509_VERIFY_PARAM_set_hostflags(rules, X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  openssl::check(is_ip_address(host)
                     ? X509_VERIFY_PARAM_set1_ip_asc(rules, host.c_str()) == 1
                     : !host.empty() && X509_VERIFY_PARAM_set1_host(rules, host.data(), host.size()) == 1 &&
                           SSL_set_tlsext_host_name(ssl_.get(), host.c_str()) == 1,
                 "ask for the host " + host);
  Identity server = handshake(SSL_connect, host);
  if (server.role != Role::server && server.role != Role::edge)
    throw NetworkError(fmt::format("the peer is {}, which is not a server", server.name));
  return server;
}

std::string TlsStream::peer_certificate() const { return openssl::pem_of(*SSL_get0_peer_certificate(ssl_.get())); }

std::size_t TlsStream::read_some(std::span<std::byte> out, bool peek) {
  std::size_t count = 0;
  return attempt([&] { return (peek ? SSL_peek_ex : SSL_read_ex)(ssl_.get(), out.data(), out.size(), &count); }) ? count
                                                                                                                 : 0;
}

void TlsStream::read(std::span<std::byte> out) {
  while (!out.empty()) {
    const std::size_t count = read_some(out);
    if (count == 0) throw NetworkError("the connection was cut in the middle of a message");
    out = out.subspan(count);
  }
}

void TlsStream::write(std::span<const std::byte> bytes) {
  // RFC 8446 allows an AES-GCM key 2^24.5 records, and OpenSSL does not count them. A write makes at least one.
  records_ += (bytes.size() / SSL3_RT_MAX_PLAIN_LENGTH) + 1;
  if (records_ > records_for_a_key) {
    openssl::check(SSL_key_update(ssl_.get(), SSL_KEY_UPDATE_NOT_REQUESTED) == 1, "change a connection's key");
    records_ = 0;
  }
  std::size_t count = 0;
  if (!bytes.empty() && !attempt([&] { return SSL_write_ex(ssl_.get(), bytes.data(), bytes.size(), &count); }))
    throw NetworkError("the peer closed the connection");
}

void TlsStream::flush() {
  if (!attempt([&] { return BIO_flush(SSL_get_wbio(ssl_.get())); }))
    throw NetworkError("the peer closed the connection");
}

bool TlsStream::closed_by_peer() const {
  pollfd ready{.fd = socket_.get(), .events = POLLRDHUP};
  return poll(&ready, 1, 0) > 0;
}

void TlsStream::interrupt() const { shutdown(socket_.get(), SHUT_RDWR); }

void TlsStream::linger() const {
  shutdown(socket_.get(), SHUT_WR);
  set_stall_timeout(socket_, Duration(500));
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(2);
  std::array<char, 16384> ignored{};
  while (std::chrono::steady_clock::now() < deadline && recv(socket_.get(), ignored.data(), ignored.size(), 0) > 0) {
  }
}

}  // namespace muster
