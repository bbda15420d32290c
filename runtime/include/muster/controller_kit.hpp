#pragma once

// For tests of a controller. Link muster::testing.

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <muster/plugin.hpp>

namespace muster {

/// How one site behaves. A test can change it between rounds.
struct ScriptedSite {
  std::string name;
  /// Makes its result. What it throws is the site's failure. Without one, the site returns the task's data.
  std::function<Payload(const TaskInfo& task, const Payload& data)> answer;
  /// How long it takes over a task, by the kit's clock.
  Duration delay{0};
  /// It fetches its task, and never answers.
  bool silent = false;
  /// It is not connected.
  bool lost = false;
};

/// Runs a controller in the server's own round loop, against scripted sites. There is no process, thread or socket, and
/// the clock moves only while the controller waits, so an hour's time-out takes no time:
///
///     muster::ControllerKit kit({.plugins = {"build/acme.so"},
///                                .controller = "{type: acme.rounds, rounds: 3}",
///                                .model = model,
///                                .sites = {{.name = "a"}, {.name = "b", .delay = std::chrono::hours(1)}}});
///     const muster::ControllerKit::Attempt attempt = kit.run_round();
///
/// The results of a `masked` task are summed in the clear, with no rounding, and no site falls away meanwhile.
class ControllerKit {
 public:
  struct Setup {
    std::vector<std::filesystem::path> plugins;
    /// YAML: the controller's entry in job.yml.
    std::string controller;
    /// The model before round 1.
    Payload model;
    std::vector<ScriptedSite> sites;
    /// YAML: the job's `data` entry, and the `components` mapping of server.yml.
    std::string data;
    std::string components;
  };

  /// How one attempt at a round went.
  struct Attempt {
    int round = 0;
    bool ok = false;
    /// Why it failed.
    std::string reason;
    /// For each site that was asked, its status as rounds.jsonl has it, such as "ok".
    std::map<std::string, std::string> sites;
    /// By the kit's clock.
    Duration duration{0};
  };

  /// Throws InputError, as `muster job check` would.
  explicit ControllerKit(Setup setup);
  ~ControllerKit();

  /// Makes one attempt at the next round. After one that has failed, the next call tries again, as the controller's
  /// policy says. Throws Error with the reason if the job fails, or would wait for more than two days.
  Attempt run_round();
  /// Makes attempts until the controller has finished.
  std::vector<Attempt> run();
  bool finished() const;
  /// As after a crash of the server: the controller is built again, and has only what was committed.
  void restart();

  /// Throws Error if there is no such site.
  ScriptedSite& site(const std::string& name);

  // These give what the last round has committed.
  const Payload& model() const;
  /// By group, as given to Round::record.
  std::map<std::string, Metrics> metrics() const;
  std::optional<Payload> state(const std::string& key) const;
  /// By path, as given to Round::save_file.
  std::map<std::string, Bytes> files() const;
  std::vector<std::string> warnings() const;

  /// What components have written to the log.
  const std::vector<std::string>& log() const;

 private:
  class Job;
  std::unique_ptr<Job> job_;
};

}  // namespace muster
