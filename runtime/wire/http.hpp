#pragma once

// Muster's messages as HTTP/1.1. A body is a control message, whose size the Muster-Control header gives, and then a
// blob. Poco reads and writes the headers; bodies go straight between the TLS stream and their final place.

#include <filesystem>
#include <optional>
#include <string>

#include "core/base/blob.hpp"
#include "wire/routes.hpp"
#include "wire/tls.hpp"

namespace muster {

enum class HttpStatus {
  ok = 200,
  bad_request = 400,
  forbidden = 403,
  not_found = 404,
  conflict = 409,
  too_many_requests = 429,
  server_error = 500,
  /// Another server, or this one later, may answer.
  unavailable = 503,
  /// The server is short of disk space or descriptors just now.
  machine_fault = 507
};

/// The server understood a request and said no.
class Refusal : public Error {
 public:
  Refusal(HttpStatus why, const std::string& message) : Error(message), status(why) {}
  HttpStatus status;
};

/// The peer speaks another version of the protocol.
class OtherProtocol : public InputError {
 public:
  OtherProtocol(const std::string& theirs, const std::string& message) : InputError(message), version_(theirs) {}
  const char* version() const { return version_.what(); }

 private:
  std::runtime_error version_;
};

struct Outgoing {
  std::string control;
  Blob blob;
  /// The blob is sent from here on.
  std::size_t offset = 0;
};

/// A message whose blob has yet to be read from its stream.
class Incoming {
 public:
  Incoming(MessageSource& stream, std::string control, std::size_t blob_size)
      : stream_(&stream), control_(std::move(control)), remaining_(blob_size) {}

  const std::string& control() const { return control_; }
  /// The control message as the Protobuf type T. Throws InputError if it is not one.
  template <class T>
  T parse() const {
    T message;
    if (!message.ParseFromString(control_)) throw InputError("the control message is malformed");
    return message;
  }

  /// Whether the sender has hung up since, so that a reply would be lost.
  bool abandoned() const { return stream_->closed_by_peer(); }
  std::string peer_certificate() const { return sender_.empty() ? stream_->peer_certificate() : sender_; }
  /// Becomes the message that it carries for the holder of `certificate`.
  void unwrap(std::string control, std::string certificate) {
    control_ = std::move(control);
    sender_ = std::move(certificate);
  }
  std::size_t remaining() const { return remaining_; }
  /// Reads the next bytes of the blob.
  void read(std::span<std::byte> out);
  /// Passes on the rest of the blob, piece by piece.
  void each_chunk(const std::function<void(std::span<const std::byte>)>& visit);
  /// The rest of the blob, in memory.
  Bytes to_bytes();
  /// The rest of the blob, in a nameless file in `folder`.
  Bytes to_file(const std::filesystem::path& folder);

 private:
  MessageSource* stream_;
  std::string control_;
  std::size_t remaining_;
  std::string sender_;
};

struct HttpRequest {
  std::string route;
  Incoming message;
};
struct HttpResponse {
  HttpStatus status;
  Incoming message;
};

void send_request(TlsStream& stream, const std::string& host, std::string_view route, const Outgoing& message);
void send_response(TlsStream& stream, HttpStatus status, const Outgoing& message);
/// Sees a request's route before its body is read. It returns the most bytes that the control message may have, or
/// throws.
using Screen = std::function<std::size_t(const std::string& route)>;
/// Throws InputError for what is not Muster's protocol.
HttpRequest receive_request(TlsStream& stream, const Screen& screen);
HttpResponse receive_response(TlsStream& stream);

}  // namespace muster
