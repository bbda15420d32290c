#pragma once

#include "dashboard/dashboard.hpp"

namespace muster::cli {

/// What the admins' page shows. Safe from any thread.
class DashboardSource {
 public:
  virtual ~DashboardSource() = default;

  /// `project`, `admin`, and the lists `servers`, `sites` and `jobs`.
  virtual Json overview() = 0;
  /// A job's status with `best`, `tables`, and the next `attempts` after the first `seen`.
  virtual Json job(const std::string& id, std::size_t seen) = 0;
  /// "pause", "resume" or "abort".
  virtual void control(const std::string& id, const std::string& action) = 0;
  /// The job's result folder, which it may put into `scratch`, and then without the files that fit those globs.
  virtual std::filesystem::path result(const std::string& id, const std::filesystem::path& scratch,
                                       const std::vector<std::string>& without) = 0;
};

/// Both throw InputError.
std::unique_ptr<DashboardSource> live_source(const std::filesystem::path& kit);
std::unique_ptr<DashboardSource> folder_source(const std::filesystem::path& result);

std::unique_ptr<PageApi> admin_page(std::unique_ptr<DashboardSource> source);

}  // namespace muster::cli
