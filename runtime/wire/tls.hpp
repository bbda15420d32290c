#pragma once

#include <memory>
#include <span>
#include <string>

#include <openssl/types.h>

#include "wire/kit.hpp"
#include "wire/socket.hpp"

namespace muster {

/// TLS 1.3 with a kit's certificate, trusting its project's authority alone. Safe from any thread.
class TlsContext {
 public:
  /// Throws InputError if the kit's files do not fit together.
  explicit TlsContext(const Kit& kit);

  /// Takes up a certificate that has been installed since, for later connections. Returns whether there was one.
  bool refresh();

 private:
  friend class TlsStream;
  struct State;
  std::shared_ptr<State> state_;
};

/// What a message's body is read from: a TLS connection, or in the seeded simulation memory.
class MessageSource {
 public:
  virtual ~MessageSource() = default;
  virtual void read(std::span<std::byte> out) = 0;
  /// For a connection on which nothing is expected: whether the peer has hung up.
  virtual bool closed_by_peer() const = 0;
  virtual std::string peer_certificate() const = 0;
};

/// One connection, for one thread at a time. Every failure is a NetworkError that says why.
class TlsStream final : public MessageSource {
 public:
  TlsStream(const TlsContext& context, Descriptor socket);

  /// The two ends of the handshake. Each returns who the peer's certificate says that it is.
  Identity accept();
  /// The server's certificate must name `host`.
  Identity connect(const std::string& host);

  std::string peer_certificate() const override;

  /// Waits for at least one byte. Returns 0 if the peer has closed the connection. `peek` leaves the bytes unread.
  std::size_t read_some(std::span<std::byte> out, bool peek = false);
  void read(std::span<std::byte> out) override;
  /// Bytes may wait in a buffer until flush().
  void write(std::span<const std::byte> bytes);
  void flush();

  const Descriptor& socket() const { return socket_; }
  bool closed_by_peer() const override;
  /// Makes blocked and later calls fail. Safe from any thread.
  void interrupt() const;
  /// Stops sending and reads on for a moment, since closing with unread data could destroy what was just sent.
  void linger() const;

 private:
  /// Runs an OpenSSL call that returns 1 on success. False means that the peer closed the connection.
  template <class Call>
  bool attempt(Call call);
  Identity handshake(int (*step)(SSL*), const std::string& host);

  Descriptor socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> ssl_;
  /// Sent under the current key.
  std::size_t records_ = 0;
};

}  // namespace muster
