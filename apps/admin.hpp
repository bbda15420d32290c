#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include <nlohmann/json.hpp>

#include "client/client.hpp"
#include "client/file_cache.hpp"
#include "core/job/job_check.hpp"
#include "terminal/json_output.hpp"
#include "wire/bundle.hpp"
#include "wire/job_files.hpp"

namespace muster::cli {

/// A job folder on this machine that has passed its check.
struct LocalJob {
  enum class Purpose { run, check };

  /// Loads `plugins`, and the job's own unless it `holds_back_code`. Throws InputError.
  LocalJob(const std::filesystem::path& folder, std::vector<std::string> changes,
           const std::vector<std::filesystem::path>& plugins = {}, Purpose purpose = Purpose::run);

  JobFiles files;
  std::vector<std::string> overrides;
  JobSpec spec;
  /// It carries code that a site's officer has fetched to read. It can then only be checked, without that code.
  bool holds_back_code;
  JobCheck check;
  /// The plugins that it was checked with.
  std::vector<proto::PluginBuild> builds;

 private:
  void require_carried(const Setting& setting) const;
};

std::string describe_left_behind(const std::vector<std::string>& paths);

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
  /// Without `overwrite`, `folder` must be empty, or an earlier download of the same job and of no other round.
  /// Files whose paths fit a glob in `without` are not fetched.
  void download(const std::string& job, const std::filesystem::path& folder, std::optional<std::int64_t> round = {},
                bool overwrite = false, const std::vector<std::string>& without = {});

 private:
  /// In a cluster, asks again for as long as a change of leader may take.
  void patiently(std::string_view route, const std::stop_token& stop, const std::function<void()>& ask);
  void fetch_files(std::string_view route, const proto::JobRequest& request,
                   const std::function<void(const FileSource&)>& fetch);
  /// Goes on where it stopped after a cut. Returns the job's status.
  Json send_job(proto::Bundle bundle, const Blob& contents);

  Client client_;
};

}  // namespace muster::cli
