#pragma once

#include <filesystem>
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
/// What a component throws, passes. Durable state and run properties last as long as the kit.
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
  };

  explicit TestKit(const Setup& setup);
  ~TestKit();

  /// Builds a component from its entry, without `tasks` or `sites`. Throws InputError, as `muster job check` would.
  template <class T>
  std::shared_ptr<T> make(const std::string& entry) {
    return std::static_pointer_cast<T>(build(T::kind, entry));
  }
  Payload execute(const std::string& entry, const std::string& task, const Payload& data);
  /// `received` is what the context gives as the task's data.
  Payload filter(const std::string& entry, const Payload& payload, const Payload& received);

  Context& context();
  /// Triggers the signal that `execute` passes on. Safe from any thread.
  void abort();
  /// The causes that components have given to the context's two fatal errors.
  const std::vector<std::string>& fatal_errors() const;

 private:
  std::shared_ptr<Component> build(ComponentKind kind, const std::string& entry);

  struct Parts;
  std::unique_ptr<Parts> parts_;
};

}  // namespace muster
