#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "client/client.hpp"
#include "core/job/job_check.hpp"
#include "wire/bundle.hpp"

namespace muster::cli {

using Json = nlohmann::json;

inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(2, ' ', false, Json::error_handler_t::replace));
}

/// A job folder on this machine that has passed its check.
struct LocalJob {
  /// Loads the job's own plugins, and `plugins`. Throws InputError.
  LocalJob(const std::filesystem::path& folder, std::vector<std::string> changes,
           const std::vector<std::filesystem::path>& plugins = {});

  FileSet files;
  std::vector<std::string> overrides;
  JobSpec spec;
  JobCheck check;
};

/// An admin's connection to the server.
class Admin {
 public:
  explicit Admin(const std::filesystem::path& kit);

  Client& client() { return client_; }
  /// Throws InputError if `job` is no id.
  static proto::JobRequest request(const std::string& job);
  static Outgoing about(const std::string& job) { return {request(job).SerializeAsString()}; }
  static Outgoing about_participant(const std::string& name);
  Json call(std::string_view route, const Outgoing& request = {}, const std::stop_token& stop = {});

  /// Like Client::call, but in a cluster it waits for a change of leader. The routes of admins are safe to repeat.
  void call(std::string_view route, const Outgoing& request, const std::function<void(Incoming&)>& read,
            const std::stop_token& stop = {});

  /// Returns the job's status.
  Json submit(const LocalJob& job);
  /// Files of this machine, by the paths in a job's folder whose place they take.
  using Replacements = std::map<std::string, std::filesystem::path>;
  /// Submits the files of an earlier job again, with more overrides, from the start or from a committed round.
  Json clone(const std::string& job, const std::vector<std::string>& overrides,
             std::optional<std::int64_t> from_round = {}, const Replacements& replacements = {});
  Json retune(const std::string& job, const std::vector<std::string>& overrides);
  /// `folder` must be empty, or an earlier download of the same job.
  void download(const std::string& job, const std::filesystem::path& folder, std::optional<std::int64_t> round = {});

 private:
  Client client_;
};

}  // namespace muster::cli
