#pragma once

#include "admin.hpp"
#include "wire/web_server.hpp"

namespace muster::cli {

/// What one kind of page asks of `muster dashboard`. Safe from any thread.
class PageApi {
 public:
  virtual ~PageApi() = default;

  /// The file of page/ that it opens with.
  virtual std::string first_page() const = 0;
  /// Whether a call changes anything, and so must be a POST.
  virtual bool changes(const std::string& call) const = 0;
  /// Nothing if there is no such call.
  virtual std::optional<WebResponse> answer(const std::string& call, const WebRequest& request) = 0;
};

WebResponse json_response(const Json& json);
/// Empty if the request has none of that name.
std::string parameter(const WebRequest& request, const std::string& name);

/// Serves a page on loopback, to whoever has its URL, from construction until destruction.
class Dashboard {
 public:
  Dashboard(std::unique_ptr<PageApi> api, std::uint16_t port);
  std::string url() const;

 private:
  bool admits(const WebRequest& request) const;
  WebResponse answer(const WebRequest& request);
  WebResponse route(const WebRequest& request, const std::string& name);

  const std::unique_ptr<PageApi> api_;
  /// The token is part of every path. A cookie would also go to the other ports of this machine.
  const std::string prefix_;
  WebServer server_;
};

}  // namespace muster::cli
