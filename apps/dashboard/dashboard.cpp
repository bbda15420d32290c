#include "dashboard/dashboard.hpp"

#include "core/base/digest.hpp"
#include "page_files.hpp"

namespace muster::cli {
namespace {

WebResponse failure(int status, const std::string& why) { return {.status = status, .body = why}; }

WebResponse page_file(const std::string& name) {
  static const std::map<std::string, std::string> types{
      {".html", "text/html"}, {".css", "text/css"}, {".js", "text/javascript"}, {".svg", "image/svg+xml"}};
  const auto file = page_files().find(name);
  if (file == page_files().end()) return failure(404, "there is no such page");
  return {.type = types.at(std::filesystem::path(name).extension()) + "; charset=utf-8",
          .body = std::string(file->second)};
}

}  // namespace

WebResponse json_response(const Json& json) {
  return {.type = "application/json", .body = json.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

std::string parameter(const WebRequest& request, const std::string& name) {
  return request.query.contains(name) ? request.query.at(name) : "";
}

Dashboard::Dashboard(std::unique_ptr<PageApi> api, std::uint16_t port)
    : api_(std::move(api)),
      prefix_("/" + random_name() + "/"),
      server_({"127.0.0.1", port}, [this](const WebRequest& request) { return answer(request); }) {}

std::string Dashboard::url() const { return fmt::format("http://127.0.0.1:{}{}", server_.port(), prefix_); }

bool Dashboard::admits(const WebRequest& request) const {
  // Any port will do, for a tunnel. Another name is that of a site whose DNS has been pointed here.
  const std::string name = request.host.substr(0, request.host.find(':'));
  return (name == "127.0.0.1" || name == "localhost") &&
         (request.origin.empty() || request.origin == "http://" + request.host) &&
         sha256(request.path.substr(0, prefix_.size())) == sha256(prefix_);
}

WebResponse Dashboard::answer(const WebRequest& request) {
  WebResponse response = failure(403, "open the whole URL that `muster dashboard` has printed");
  try {
    if (admits(request)) response = route(request, request.path.substr(prefix_.size()));
  } catch (const Refusal& refusal) {
    response = failure(static_cast<int>(refusal.status), refusal.what());
  } catch (const InputError& error) {
    response = failure(400, error.what());
  } catch (const NetworkError& error) {
    response = failure(502, error.what());
  } catch (const std::exception& error) {
    response = failure(500, error.what());
  }
  response.headers.insert(
      {{"Content-Security-Policy", "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"},
       {"Referrer-Policy", "same-origin"},
       {"X-Content-Type-Options", "nosniff"},
       {"Cache-Control", "no-store"}});
  return response;
}

WebResponse Dashboard::route(const WebRequest& request, const std::string& name) {
  const std::string call = name.starts_with("api/") ? name.substr(4) : "";
  if (request.method != (api_->changes(call) ? "POST" : "GET")) return failure(405, "this takes another method");
  auto response = api_->answer(call, request);
  return response ? std::move(*response) : page_file(name.empty() ? api_->first_page() : name);
}

}  // namespace muster::cli
