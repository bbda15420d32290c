#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <muster/plugin.hpp>

namespace muster {

/// Runs one component in a test, with a fake context and no server. Components are described as in job.yml:
///
///     muster::TestKit kit({.plugins = {"build/acme.so"}});
///     muster::Payload out = kit.filter("{type: acme.clamp, limit: 1}", result, received);
///
/// What a component throws, passes. Durable state and run properties last from call to call, but as at a site, what a
/// task saves is dropped if it throws or abort_task() stops it. For a controller, see <muster/controller_kit.hpp>.
class TestKit {
 public:
  struct Setup {
    std::vector<std::filesystem::path> plugins;
    /// Empty to stand in for the server.
    std::string site = "site-1";
    /// YAML: the job's `model` entry, and the `datasets` mapping of site.yml.
    std::string model;
    std::string datasets;
    /// YAML: the job's `data` entry.
    std::string data;
    /// YAML: the `components` mapping of site.yml, which gives options and secrets to types.
    std::string components;
    std::size_t min_count = 1;
  };

  /// What components have reported since the kit was made, or was last restarted.
  struct Reports {
    struct Point {
      std::string name;
      double value = 0;
      std::int64_t step = 0;
    };
    std::vector<double> progress;
    Metadata stats;
    std::vector<std::string> log;
    std::vector<Point> points;
  };

  explicit TestKit(const Setup& setup);
  ~TestKit();

  /// Builds a component from its entry, without `tasks` or `sites`. Throws InputError, as `muster job check` would.
  template <class T>
  std::shared_ptr<T> make(const std::string& entry) {
    return std::static_pointer_cast<T>(build(T::kind, entry));
  }
  /// These build a new component for each call.
  Payload execute(const std::string& entry, const std::string& task, const Payload& data);
  /// `received` is what the context gives as the task's data.
  Payload filter(const std::string& entry, const Payload& payload, const Payload& received);

  Payload aggregate(const std::string& entry, const Payload& model, std::vector<Result> results);

  /// These take one from make(), which keeps its members from call to call.
  Payload execute(Executor& executor, const std::string& task, const Payload& data);
  Payload filter(Filter& filter, const Payload& payload, const Payload& received);
  /// `payload`, if any, is what the context gives as the payload on its way.
  void fire(Component& listener, Event event, Payload* payload = nullptr);

  /// For the calls that follow. The context's seeds change with the round. At first it is round 1 of 1.
  void set_round(int round, int rounds);
  /// As a new process would begin: durable state is read back from its stored form, and all else that the kit holds is
  /// gone, datasets and the context too. Make components again after it.
  void restart();
  Reports reports() const;

  /// It also gives the model, and each dataset.
  Context& context();
  /// Aborts the run: triggers the signal that `execute` passes on, for this task and all later ones. Safe from any
  /// thread.
  void abort();
  /// Aborts only the task that is running, or else the next one. Safe from any thread.
  void abort_task();
  /// The causes that components have given to the context's two fatal errors.
  const std::vector<std::string>& fatal_errors() const;

 private:
  std::shared_ptr<Component> build(ComponentKind kind, const std::string& entry);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
