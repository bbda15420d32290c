#include <fstream>
#include <mutex>
#include <ranges>

#include "core/base/formats.hpp"
#include "dashboard/admin_page.hpp"
#include "report/result_files.hpp"
#include "wire/routes.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

class LiveSource final : public DashboardSource {
 public:
  explicit LiveSource(const fs::path& kit) : kit_(kit), admin_(kit) {}

  Json overview() override {
    const std::scoped_lock lock(mutex_);
    const Kit& kit = admin_.client().kit();
    return {{"project", kit.project},
            {"admin", {{"name", kit.identity.name}, {"role", to_string(kit.identity.role)}}},
            {"servers", admin_.call(route::servers)},
            {"sites", admin_.call(route::sites)},
            {"jobs", admin_.call(route::jobs)}};
  }

  Json job(const std::string& id, std::size_t seen) override {
    proto::JobRequest request = Admin::request(id);
    request.set_after(seen);
    Json json;
    const std::scoped_lock lock(mutex_);
    admin_.call(route::rounds, {request.SerializeAsString()},
                [&](Incoming& reply) { json = Json::parse(reply.to_bytes().text()); });
    return json;
  }

  void control(const std::string& id, const std::string& action) override {
    const std::map<std::string, std::string_view> routes{
        {"pause", route::pause}, {"resume", route::resume}, {"abort", route::abort}};
    const std::scoped_lock lock(mutex_);
    admin_.call(routes.at(action), Admin::about(id));
  }

  fs::path result(const std::string& id, const fs::path& scratch, const std::vector<std::string>& without) override {
    fs::path folder = scratch / Admin::request(id).job();
    Admin(kit_).download(id, folder, {}, false, without);
    return folder;
  }

 private:
  const fs::path kit_;
  std::mutex mutex_;
  Admin admin_;
};

Json read_json(const fs::path& file) { return parse_result_json(file, file_bytes(file).text()); }

class FolderSource final : public DashboardSource {
 public:
  explicit FolderSource(const fs::path& folder) {
    if (!fs::exists(folder / "summary.json"))
      throw InputError(fmt::format("{} is not a result folder: it has no summary.json", folder.string()));
    folder_ = fs::canonical(folder);
    job_ = read_json(folder / "summary.json");
    require_known_format(folder / "summary.json", job_.value("format", 0), result_format);
    job_.update({{"round", job_["rounds"]},
                 {"tasks", Json::object()},
                 {"tables", Json::object()},
                 {"privacy",
                  fs::exists(folder / "privacy.json") ? read_json(folder / "privacy.json")["sites"] : Json::object()}});
    if (job_["state"] != "completed") job_["rounds"] = nullptr;
    if (fs::exists(folder / "best"))
      for (const auto& entry : fs::directory_iterator(folder / "best"))
        if (entry.path().extension() == ".csv") job_["tables"][entry.path().stem()] = read_text(entry.path());
    std::ifstream lines(folder / "rounds.jsonl");
    if (!lines) throw InputError(fmt::format("{} is not a result folder: it has no rounds.jsonl", folder.string()));
    std::streamoff start = 0;
    for (std::string line; std::getline(lines, line); start += std::ssize(line) + 1) {
      if (line.size() <= 1) continue;
      parse_result_json(folder / "rounds.jsonl", line);
      starts_.push_back(start);
    }
  }

  Json overview() override {
    return {{"project", folder_.filename()},
            {"admin", nullptr},
            {"servers", Json::array()},
            {"sites", Json::array()},
            {"jobs", Json::array({job_})}};
  }

  Json job(const std::string& /*id*/, std::size_t seen) override {
    Json json = job_;
    json["attempts"] = Json::array();
    // As JSON in memory, a line takes many times its size, so a long history comes in pages.
    std::ifstream lines(folder_ / "rounds.jsonl");
    std::string line;
    for (std::size_t next = seen; next < starts_.size() && starts_[next] - starts_[seen] < (2 << 20); ++next)
      if (std::getline(lines.seekg(starts_[next]), line))
        json["attempts"].push_back(parse_result_json(folder_ / "rounds.jsonl", line));
    json["more"] = seen + json["attempts"].size() < starts_.size();
    return json;
  }

  void control(const std::string& /*id*/, const std::string& /*action*/) override {
    throw InputError("this is a result folder, with no server");
  }
  fs::path result(const std::string& /*id*/, const fs::path& /*scratch*/,
                  const std::vector<std::string>& /*without*/) override {
    return folder_;
  }

 private:
  fs::path folder_;
  Json job_;
  /// Where each attempt begins in rounds.jsonl.
  std::vector<std::streamoff> starts_;
};

}  // namespace

std::unique_ptr<DashboardSource> live_source(const fs::path& kit) { return std::make_unique<LiveSource>(kit); }
std::unique_ptr<DashboardSource> folder_source(const fs::path& result) {
  return std::make_unique<FolderSource>(result);
}

}  // namespace muster::cli
