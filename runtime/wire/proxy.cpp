#include "wire/proxy.hpp"

#include <cstdlib>
#include <sstream>

#include <Poco/Net/HTTPBasicCredentials.h>
#include <Poco/Net/HTTPRequest.h>
#include <Poco/Net/HTTPResponse.h>
#include <Poco/Net/IPAddress.h>
#include <Poco/NumberParser.h>
#include <Poco/String.h>
#include <Poco/StringTokenizer.h>
#include <Poco/URI.h>
#include <fmt/format.h>
#include <sys/socket.h>

namespace muster {
namespace {

using Poco::Net::IPAddress;

constexpr std::size_t max_reply = 8192;

/// In lower case first, as curl has it.
std::string variable(const std::string& name) {
  for (const std::string& spelling : {name, Poco::toUpper(name)})
    if (const char* value = secure_getenv(spelling.c_str()); value != nullptr && *value != '\0') return value;
  return "";
}

bool in_network(const std::string& host, const std::string& network) {
  const std::size_t slash = network.find('/');
  IPAddress address;
  IPAddress base;
  if (!is_ip_address(host) || !IPAddress::tryParse(host, address) ||
      !IPAddress::tryParse(network.substr(0, slash), base) || address.family() != base.family())
    return false;
  unsigned bits = 8 * base.length();
  if (slash != std::string::npos &&
      (!Poco::NumberParser::tryParseUnsigned(network.substr(slash + 1), bits) || bits > 8 * base.length()))
    return false;
  const IPAddress mask(bits, base.family());
  return (address & mask) == (base & mask);
}

/// Poco's messages would repeat the address, which may hold a password.
Poco::URI parse_proxy(const std::string& text) {
  try {
    const std::string address = text.find("://") == std::string::npos ? "http://" + text : text;
    // People write a password as it is, so the host begins after the last "@".
    const std::size_t user = address.find("://") + 3;
    const std::size_t at = address.rfind('@');
    Poco::URI uri(at == std::string::npos ? address : address.substr(0, user) + address.substr(at + 1));
    if (at != std::string::npos) uri.setUserInfo(address.substr(user, at - user));
    if (uri.getScheme() == "http" && !uri.getHost().empty()) return uri;
  } catch (const Poco::Exception&) {
    throw NetworkError("HTTPS_PROXY is not an address such as http://proxy.example:3128");
  }
  throw NetworkError("HTTPS_PROXY must begin with http://, as in http://proxy.example:3128");
}

void open_tunnel(const Descriptor& socket, const Endpoint& server, const std::string& user) {
  Poco::Net::HTTPRequest request(Poco::Net::HTTPRequest::HTTP_CONNECT, server.text(), Poco::Net::HTTPMessage::HTTP_1_1);
  request.setHost(server.text());
  if (!user.empty()) {
    const std::size_t colon = std::min(user.find(':'), user.size());
    std::string name;
    std::string password;
    Poco::URI::decode(user.substr(0, colon), name);
    Poco::URI::decode(user.substr(std::min(colon + 1, user.size())), password);
    Poco::Net::HTTPBasicCredentials(name, password).proxyAuthenticate(request);
  }
  std::stringstream text;
  request.write(text);
  set_stall_timeout(socket, std::chrono::seconds(30));
  if (send(socket.get(), text.view().data(), text.view().size(), MSG_NOSIGNAL) < 0) throw NetworkError("it hung up");
  // A byte at a time, since what follows the reply belongs to TLS.
  std::string reply;
  for (char letter = 0; !reply.ends_with("\r\n\r\n") && !reply.ends_with("\n\n"); reply += letter)
    if (reply.size() == max_reply || TEMP_FAILURE_RETRY(recv(socket.get(), &letter, 1, 0)) != 1)
      throw NetworkError("it gave no answer");
  text.str(reply);
  Poco::Net::HTTPResponse response;
  response.read(text);
  if (response.getStatus() / 100 != 2)
    throw NetworkError(
        fmt::format("it refused with {} {:.200}", static_cast<int>(response.getStatus()), response.getReason()));
}

}  // namespace

bool exempt_from_proxy(const Endpoint& server, const std::string& no_proxy) {
  const std::string host = Poco::toLower(server.host);
  const Poco::StringTokenizer entries(Poco::toLower(no_proxy), ", ", Poco::StringTokenizer::TOK_IGNORE_EMPTY);
  return std::ranges::any_of(entries, [&](std::string entry) {
    if (entry == "*" || in_network(host, entry)) return true;
    if (const std::string port = fmt::format(":{}", server.port); entry.ends_with(port))
      entry.resize(entry.size() - port.size());
    entry.erase(0, entry.find_first_not_of("*."));
    return host == entry || "[" + host + "]" == entry || (!is_ip_address(host) && host.ends_with("." + entry));
  });
}

Descriptor dial_server(const Endpoint& server, const std::stop_token& stop) {
  const std::string address = variable("https_proxy");
  if (address.empty() || exempt_from_proxy(server, variable("no_proxy"))) return dial(server, stop);
  const Poco::URI uri = parse_proxy(address);
  const Endpoint proxy{uri.getHost(), uri.getPort()};
  if (is_loopback(server.host) && !is_loopback(proxy.host)) return dial(server, stop);
  try {
    Descriptor socket = dial(proxy, stop);
    const std::stop_callback interrupt(stop, [number = socket.get()] { shutdown(number, SHUT_RDWR); });
    open_tunnel(socket, server, uri.getUserInfo());
    return socket;
  } catch (const NetworkError& error) {
    throw NetworkError(fmt::format("the proxy {} (HTTPS_PROXY): {}", proxy.text(), error.what()));
  } catch (const Poco::Exception&) {
    throw NetworkError(fmt::format("the proxy {} (HTTPS_PROXY): its answer is not HTTP", proxy.text()));
  }
}

}  // namespace muster
