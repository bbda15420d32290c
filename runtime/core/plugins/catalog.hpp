#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <muster/files.hpp>
#include <muster/plugin.hpp>

#include "core/plugins/own_options.hpp"
#include "core/plugins/plugin_file.hpp"

namespace muster {

inline std::filesystem::path shared_folder() { return install_prefix() / "share" / "muster"; }

/// A plugin was built for another version of the API.
class OutdatedPlugin : public InputError {
 public:
  using InputError::InputError;
  /// It came with a job, rather than being installed.
  bool carried = false;
};

/// The component types that one job can name: the built-in ones, and those of the plugins loaded into it.
/// A built-in module with a heavy library loads when a type that begins with its name is first asked for.
class Catalog final : public Registry {
 public:
  Catalog();

  /// Loads a plugin, or each `*.so` in a folder. That runs its code, and it stays in the process for good.
  /// Throws InputError, naming the file and the cause.
  void load(const std::filesystem::path& path);
  void load(const PluginFile& plugin);
  /// Those that have been loaded, but for the built-in modules.
  const PluginFiles& plugins() const { return plugins_; }
  /// The plugin that has a type of this name. Null if it is built in, or is not here.
  const PluginFile* plugin_of(const std::string& type) const;
  std::set<std::string> types_of_plugins() const;

  /// What this machine gives to types, whenever one is built.
  const OwnOptions& own_options() const { return own_options_; }
  void use(OwnOptions options) { own_options_ = std::move(options); }

  /// Null if there is none. A `shared` component may be of any kind.
  const ComponentType* find(ComponentKind kind, const std::string& name);
  /// The same, among the types that are loaded already.
  const ComponentType* find_loaded(ComponentKind kind, const std::string& name) const;
  /// The first loaded type whose traits are `wanted`. Throws Error, saying what it is `needed_for`, if there is none.
  const ComponentType& provider(const std::function<bool(const TypeTraits&)>& wanted,
                                std::string_view needed_for) const;
  /// Whether a type that is not here looks like another machine's plugin, rather than a misspelling.
  bool plausibly_elsewhere(ComponentKind kind, const std::string& name);

  /// What to say of a type that is not here, after its name: where it can be had, or what may have been meant.
  std::string explain_unknown(ComponentKind kind, const std::string& name);

  /// What the names of tasks stand for, of those that fit `pattern` and that a type declares as usual.
  std::set<ReleaseKind> usual_releases(const std::string& pattern);

  /// These two load every built-in module.
  std::vector<std::string> names(ComponentKind kind);
  std::vector<const ComponentType*> all();

 private:
  void insert(ComponentType type) override;
  void load_module(const std::filesystem::path& file);
  /// Returns an address within the library. Messages call it `shown`.
  const void* load_library(const std::function<void*()>& open, const std::filesystem::path& shown);
  void load_on_demand(const std::string& prefix);

  struct Entry {
    ComponentType type;
    std::filesystem::path origin;
    /// Its place in `plugins_`.
    std::optional<std::size_t> plugin;
  };
  std::map<std::pair<ComponentKind, std::string>, Entry> entries_;
  std::map<std::string, std::filesystem::path> on_demand_;
  std::set<std::filesystem::path> loaded_;
  std::filesystem::path loading_;
  std::optional<std::size_t> loading_plugin_;
  PluginFiles plugins_;
  OwnOptions own_options_;
};

}  // namespace muster
