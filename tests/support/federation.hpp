#pragma once

#include <map>
#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "client/client.hpp"
#include "core/base/file.hpp"
#include "provisioning/project.hpp"
#include "support/command.hpp"
#include "support/samples.hpp"

namespace muster::test {

using Json = nlohmann::json;

std::vector<Json> read_lines(const std::filesystem::path& file);

/// A result folder, read.
struct Results {
  explicit Results(std::filesystem::path from);

  std::filesystem::path folder;
  Json summary;
  std::vector<Json> rounds;
  std::string model_bytes() const { return read_text(folder / "model.safetensors", -1); }
  Payload model() const;
};

/// Provisioned kits in a temporary folder, and the real processes that run from them, on loopback.
/// Sites are site-1 and so on. The admins are named for their roles, but for "admin", the project's.
class Federation {
 public:
  struct Setup {
    int sites = 2;
    /// For every site's site.yml, and for server.yml. Both also load the test plugins, unless they name their own.
    std::string site_yaml;
    std::string server_yaml;
    bool start = true;
    std::filesystem::path program = test::program();
    /// The edge that each dials. Names that begin with "edge" are edges, and get `server_yaml` too.
    std::map<std::string, std::string> via;
    /// They are "server", "server-2" and so on.
    int servers = 1;
  };

  explicit Federation(Setup setup);
  Federation(const Federation&) = delete;
  Federation& operator=(const Federation&) = delete;
  ~Federation();

  const std::filesystem::path& folder() const { return folder_.path(); }
  std::filesystem::path kit(const std::string& name) const { return folder() / "kits" / name; }
  std::uint16_t port() const { return port_; }
  void configure(const std::string& name, const std::string& yaml) const;

  /// Has a participant dial this port in the place of its server's.
  void redirect(const std::string& name, std::uint16_t port) const;
  /// Provisions more participants.
  void add(const std::vector<Identity>& clients, const std::set<std::string>& own_keys = {});
  std::vector<Json> audit(const std::string& name) const;

  /// Starts the server or a site. The server is listening when this returns.
  void start(const std::string& name, const Names& flags = {});
  Process& process(const std::string& name) { return processes_.at(name); }
  ExitStatus stop(const std::string& name);
  void kill(const std::string& name) { processes_.erase(name); }
  void await_sites(std::size_t count);
  std::string log(const std::string& name) const { return read_text(folder() / (name + ".log"), -1); }
  void await_log(const std::string& name, const std::string& text) const;

  /// Runs `muster` with an admin's kit.
  Ran admin(std::vector<std::string> arguments, const std::string& who = "admin") const;
  /// Makes a job folder.
  std::filesystem::path job(const std::string& yaml);
  /// Returns the job's id. Throws if it is refused.
  std::string submit(const std::filesystem::path& job, const Names& overrides = {}) const;
  Json status(const std::string& id);
  Json await(const std::string& id, const std::string& what, const std::function<bool(const Json&)>& condition);
  Json await_end(const std::string& id);
  /// Until this many sites have fetched a task.
  void await_running(const std::string& id, std::size_t sites);
  Results download(const std::string& id);
  /// Submits, waits for the end and downloads.
  Results run_job(const std::string& yaml, const Names& overrides = {});

  /// In a cluster, it waits for a leader.
  Json ask(std::string_view route, const std::string& id = {});

 private:
  Setup setup_;
  TemporaryFolder folder_;
  std::uint16_t port_;
  Project project_;
  std::map<std::string, Process> processes_;
  std::optional<Client> client_;
  int folders_ = 0;
};

/// A job of `fedavg` on one tensor of zeros, "t0", in which every site runs `executor` for "train".
std::string simple_job(const std::string& executor, int sites, int rounds = 1, std::int64_t values = 4);

}  // namespace muster::test
