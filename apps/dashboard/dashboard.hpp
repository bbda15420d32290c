#pragma once

#include "admin.hpp"
#include "wire/web_server.hpp"

namespace muster::cli {

/// What the page shows. Safe from any thread.
class DashboardSource {
 public:
  virtual ~DashboardSource() = default;

  /// `project`, `admin`, and the lists `servers`, `sites` and `jobs`.
  virtual Json overview() = 0;
  /// A job's status with `best`, `tables`, and the next `attempts` after the first `seen`.
  virtual Json job(const std::string& id, std::size_t seen) = 0;
  /// "pause", "resume" or "abort".
  virtual void control(const std::string& id, const std::string& action) = 0;
  /// The job's result folder, which it may put into `scratch`.
  virtual std::filesystem::path result(const std::string& id, const std::filesystem::path& scratch) = 0;
};

/// Both throw InputError.
std::unique_ptr<DashboardSource> live_source(const std::filesystem::path& kit);
std::unique_ptr<DashboardSource> folder_source(const std::filesystem::path& result);

/// The files of page/, by name.
const std::map<std::string_view, std::string_view>& page_files();

/// Serves the page on loopback, to whoever has its URL, from construction until destruction.
class Dashboard {
 public:
  Dashboard(std::unique_ptr<DashboardSource> source, std::uint16_t port);
  std::string url() const;

 private:
  bool admits(const WebRequest& request) const;
  WebResponse answer(const WebRequest& request);
  WebResponse route(const WebRequest& request, const std::string& name);

  const std::unique_ptr<DashboardSource> source_;
  /// The token is part of every path. A cookie would also go to the other ports of this machine.
  const std::string prefix_;
  WebServer server_;
};

}  // namespace muster::cli
