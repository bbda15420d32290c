#include "dashboard/admin_page.hpp"

#include <muster/text.hpp>

#include "report/report.hpp"
#include "zip.hpp"

namespace muster::cli {
namespace {

class AdminPage final : public PageApi {
 public:
  explicit AdminPage(std::unique_ptr<DashboardSource> source) : source_(std::move(source)) {}

  std::string first_page() const override { return "index.html"; }
  bool changes(const std::string& call) const override { return matches_any({"pause", "resume", "abort"}, call); }

  std::optional<WebResponse> answer(const std::string& call, const WebRequest& request) override {
    const std::string id = parameter(request, "id");
    if (changes(call)) {
      source_->control(id, call);
      return json_response(Json::object());
    }
    if (call == "overview") return json_response(source_->overview());
    if (call == "job")
      return json_response(source_->job(id, std::strtoull(parameter(request, "seen").c_str(), nullptr, 10)));
    if (call != "download" && call != "results") return std::nullopt;
    const TemporaryFolder scratch;
    if (call == "results")
      return WebResponse{
          .body = report_of(source_->result(id, scratch.path(), {"*.safetensors", "logs/*", "tensorboard/*"})).html()};
    zip_folder(source_->result(id, scratch.path(), {}), scratch.path() / "result.zip");
    return WebResponse{.type = "application/zip", .body = file_bytes(scratch.path() / "result.zip")};
  }

 private:
  const std::unique_ptr<DashboardSource> source_;
};

}  // namespace

std::unique_ptr<PageApi> admin_page(std::unique_ptr<DashboardSource> source) {
  return std::make_unique<AdminPage>(std::move(source));
}

}  // namespace muster::cli
