#pragma once

#include <functional>
#include <map>
#include <memory>

#include "core/base/blob.hpp"
#include "wire/socket.hpp"

namespace muster {

struct WebRequest {
  std::string method;
  std::string path;
  std::map<std::string, std::string> query;
  /// The headers Host and Origin. Each is empty if the request has none.
  std::string host;
  std::string origin;
};

struct WebResponse {
  int status = 200;
  std::string type = "text/plain; charset=utf-8";
  Blob body;
  std::map<std::string, std::string> headers;
};

/// Plain HTTP for browsers and monitors, from construction until destruction. Requests have no body.
class WebServer {
 public:
  /// It is called from several threads.
  using Handler = std::function<WebResponse(const WebRequest&)>;

  /// Port 0 lets the system pick. Throws Error, as when another process has the port.
  WebServer(const Endpoint& endpoint, Handler handler);
  ~WebServer();
  std::uint16_t port() const;

 private:
  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
