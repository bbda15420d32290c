#include "wire/http.hpp"

#include <array>
#include <sstream>

#include <Poco/Net/HTTPRequest.h>
#include <Poco/Net/HTTPResponse.h>
#include <Poco/NumberParser.h>
#include <fmt/format.h>

#include "wire/routes.hpp"

namespace muster {
namespace {

using Poco::Net::HTTPMessage;

constexpr std::size_t max_header_size = 8192;
constexpr const char* control_header = "Muster-Control";
constexpr const char* protocol_header = "Muster-Protocol";

void send(TlsStream& stream, HTTPMessage& head, const Outgoing& message) {
  if (message.control.size() > max_control_bytes)
    throw Error(fmt::format("a message has {} bytes apart from its tensors; the limit is {}", message.control.size(),
                            max_control_bytes));
  head.setVersion(HTTPMessage::HTTP_1_1);
  head.set(protocol_header, std::to_string(protocol_version));
  head.set(control_header, std::to_string(message.control.size()));
  head.setContentLength64(static_cast<Poco::Int64>(message.control.size() + message.blob.size() - message.offset));
  std::ostringstream text;
  head.write(text);
  text << message.control;
  stream.write(std::as_bytes(std::span(text.view())));
  message.blob.each_chunk(message.offset, [&](std::span<const std::byte> chunk) { stream.write(chunk); });
  stream.flush();
}

/// Reads up to the blank line and no further. Empty if the peer closes the connection before the first byte.
std::string read_header(TlsStream& stream) {
  std::string text;
  while (text.size() < max_header_size) {
    std::array<char, 512> buffer{};
    const auto bytes = std::as_writable_bytes(std::span(buffer));
    const std::size_t before = text.size();
    const std::size_t count = stream.read_some(bytes, true);
    if (count == 0) return before == 0 ? text : throw NetworkError("the connection was cut in the middle of a header");
    text.append(buffer.data(), count);
    const std::size_t blank = text.find("\r\n\r\n", before - std::min<std::size_t>(before, 3));
    if (blank != std::string::npos) text.resize(blank + 4);
    stream.read(bytes.first(text.size() - before));
    if (blank != std::string::npos) return text;
  }
  throw InputError(fmt::format("the HTTP header has more than {} bytes", max_header_size));
}

/// Parses `header` into `head`, and reads the control message.
Incoming receive(TlsStream& stream, const std::string& header, HTTPMessage& head, std::string_view us,
                 std::string_view them, const std::function<std::size_t()>& control_limit) {
  std::size_t length = 0;
  std::size_t control_size = 0;
  try {
    std::istringstream text(header);
    head.read(text);
    length = Poco::NumberParser::parseUnsigned64(head.get(HTTPMessage::CONTENT_LENGTH, "0"));
    control_size = head.has(control_header) ? Poco::NumberParser::parseUnsigned64(head.get(control_header)) : length;
  } catch (const Poco::Exception& error) {
    throw InputError("the HTTP header is malformed: " + error.displayText());
  }
  const std::string ours = std::to_string(protocol_version);
  if (!head.has(protocol_header))
    throw InputError(fmt::format("the {} sent no {} header, so it is not Muster", them, protocol_header));
  if (const std::string theirs = head.get(protocol_header).substr(0, 20); theirs != ours)
    throw OtherProtocol(
        theirs, fmt::format("the {} speaks protocol version {}, but the {} speaks version {}; upgrade the older one",
                            them, theirs, us, ours));
  if (head.getChunkedTransferEncoding()) throw InputError("a message needs a Content-Length, not chunks");
  if (const std::size_t limit = control_limit(); control_size > std::min(length, limit))
    throw InputError(
        fmt::format("a control message of {} bytes is more than its body or the limit of {}", control_size, limit));
  // Memory grows with what arrives, not with what is announced.
  std::string control;
  while (control.size() < control_size) {
    const std::size_t count = std::min(control_size - control.size(), std::size_t{64} << 10U);
    stream.read(std::as_writable_bytes(std::span(control.append(count, '\0')).last(count)));
  }
  return {stream, std::move(control), length - control_size};
}

}  // namespace

void Incoming::read(std::span<std::byte> out) {
  if (out.size() > remaining_) throw InputError("the message's body is shorter than it should be");
  stream_->read(out);
  remaining_ -= out.size();
}

void Incoming::each_chunk(const std::function<void(std::span<const std::byte>)>& visit) {
  if (remaining_ == 0) return;
  Bytes buffer = Bytes::allocate(std::min(remaining_, std::size_t{256} << 10U));
  while (remaining_ > 0) {
    const auto chunk = buffer.edit().first(std::min(remaining_, buffer.size()));
    read(chunk);
    visit(chunk);
  }
}

Bytes Incoming::to_bytes() {
  Bytes bytes = Bytes::allocate(remaining_);
  read(bytes.edit());
  return bytes;
}

Bytes Incoming::to_file(const std::filesystem::path& folder) {
  const auto file = std::make_shared<File>(File::unnamed(folder));
  std::size_t size = 0;
  each_chunk([&](std::span<const std::byte> chunk) { file->write(std::exchange(size, size + chunk.size()), chunk); });
  return Bytes::lazy(size, [file](std::size_t offset, std::span<std::byte> out) { file->read(offset, out); });
}

void send_request(TlsStream& stream, const std::string& host, std::string_view route, const Outgoing& message) {
  Poco::Net::HTTPRequest head(Poco::Net::HTTPRequest::HTTP_POST, std::string(route));
  head.setHost(host);
  send(stream, head, message);
}

void send_response(TlsStream& stream, HttpStatus status, const Outgoing& message) {
  Poco::Net::HTTPResponse head(static_cast<Poco::Net::HTTPResponse::HTTPStatus>(status));
  if (status != HttpStatus::ok) head.setKeepAlive(false);
  send(stream, head, message);
}

HttpRequest receive_request(TlsStream& stream, const Screen& screen) {
  const std::string header = read_header(stream);
  Poco::Net::HTTPRequest head;
  Incoming message = receive(stream, header, head, "server", "client", [&] { return screen(head.getURI()); });
  if (head.getMethod() != Poco::Net::HTTPRequest::HTTP_POST)
    throw InputError("every route takes POST, not " + head.getMethod());
  return {head.getURI(), std::move(message)};
}

HttpResponse receive_response(TlsStream& stream) {
  const std::string header = read_header(stream);
  if (header.empty()) throw NetworkError("the server closed the connection");
  Poco::Net::HTTPResponse head;
  Incoming message = receive(stream, header, head, "client", "server", [] { return max_control_bytes; });
  return {static_cast<HttpStatus>(head.getStatus()), std::move(message)};
}

}  // namespace muster
