#include "wire/web_server.hpp"

#include <Poco/Net/HTTPRequestHandler.h>
#include <Poco/Net/HTTPServer.h>
#include <Poco/Net/HTTPServerRequest.h>
#include <Poco/Net/HTTPServerResponse.h>
#include <Poco/ThreadPool.h>
#include <Poco/URI.h>

#include "core/base/log.hpp"

namespace muster {
namespace {

namespace net = Poco::Net;

class Responder final : public net::HTTPRequestHandler {
 public:
  explicit Responder(const WebServer::Handler& handler) : handler_(handler) {}

  void handleRequest(net::HTTPServerRequest& request, net::HTTPServerResponse& response) override {
    const WebResponse reply = answer(request);
    response.setStatusAndReason(static_cast<net::HTTPResponse::HTTPStatus>(reply.status));
    response.setContentType(reply.type);
    response.setContentLength64(static_cast<Poco::Int64>(reply.body.size()));
    for (const auto& [name, value] : reply.headers) response.set(name, value);
    std::ostream& out = response.send();
    reply.body.each_chunk(0, [&](std::span<const std::byte> chunk) {
      out.write(reinterpret_cast<const char*>(chunk.data()), std::ssize(chunk));
    });
  }

 private:
  WebResponse answer(const net::HTTPServerRequest& request) const {
    try {
      const Poco::URI uri(request.getURI());
      const auto query = uri.getQueryParameters();
      return handler_({request.getMethod(),
                       uri.getPath(),
                       {query.begin(), query.end()},
                       request.get("Host", ""),
                       request.get("Origin", "")});
    } catch (const Poco::SyntaxException&) {
      return {.status = 400, .body = std::string("the address is malformed")};
    } catch (...) {
      return {.status = 500, .body = current_error()};
    }
  }

  const WebServer::Handler& handler_;
};

class Responders final : public net::HTTPRequestHandlerFactory {
 public:
  explicit Responders(WebServer::Handler handler) : handler_(std::move(handler)) {}
  net::HTTPRequestHandler* createRequestHandler(const net::HTTPServerRequest& /*request*/) override {
    return new Responder(handler_);
  }

 private:
  WebServer::Handler handler_;
};

net::ServerSocket listen_on(const Endpoint& endpoint) {
  try {
    net::ServerSocket socket;
    socket.bind(net::SocketAddress(endpoint.host, endpoint.port), true, false);
    socket.listen();
    return socket;
  } catch (const Poco::Exception& error) {
    throw Error(fmt::format("cannot listen on {}: {}", endpoint.text(), error.displayText()));
  }
}

net::HTTPServerParams::Ptr parameters() {
  net::HTTPServerParams::Ptr made = new net::HTTPServerParams;
  // A kept connection would hold a thread, and its unread body would pass for the next request.
  made->setKeepAlive(false);
  made->setTimeout({10, 0});
  return made;
}

}  // namespace

struct WebServer::Parts {
  Parts(const Endpoint& endpoint, Handler handler)
      : server(new Responders(std::move(handler)), threads, listen_on(endpoint), parameters()) {}

  Poco::ThreadPool threads{1, 32};
  net::HTTPServer server;
};

WebServer::WebServer(const Endpoint& endpoint, Handler handler)
    : parts_(std::make_unique<Parts>(endpoint, std::move(handler))) {
  parts_->server.start();
}

WebServer::~WebServer() {
  parts_->server.stopAll(true);
  parts_->threads.joinAll();
}

std::uint16_t WebServer::port() const { return parts_->server.port(); }

}  // namespace muster
