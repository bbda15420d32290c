#pragma once

// All that a plugin needs.

#include <algorithm>
#include <functional>
#include <memory>
#include <string>
#include <type_traits>

#include <muster/context.hpp>
#include <muster/controller.hpp>
#include <muster/dataset.hpp>
#include <muster/options.hpp>
#include <muster/round_rules.hpp>
#include <muster/samples.hpp>
#include <muster/update.hpp>

namespace muster {

/// A plugin loads only into a Muster with the same number. Building it again is all that it takes to catch up.
inline constexpr int api_version = 2;

struct ComponentType {
  ComponentKind kind;
  std::string name;
  std::string summary;
  std::function<std::shared_ptr<Component>(Options&)> make;
  TypeTraits traits;
};

class Registry {
 public:
  virtual ~Registry() = default;

  /// T is constructed from Options&, or from nothing. Give `name` a prefix of your own, as in "acme.clamp".
  template <class T>
  void add(std::string name, std::string summary = {}, TypeTraits traits = {}) {
    const auto make = [](Options& options) -> std::shared_ptr<Component> {
      if constexpr (std::is_constructible_v<T, Options&>)
        return std::make_shared<T>(options);
      else
        return std::make_shared<T>();
    };
    insert({T::kind, std::move(name), std::move(summary), make, std::move(traits)});
  }

 protected:
  virtual void insert(ComponentType type) = 0;
};

}  // namespace muster

// muster_add_plugin defines these two, as text in quotes. Without a name, a plugin has that of its file.
#ifndef MUSTER_PLUGIN_NAME
#define MUSTER_PLUGIN_NAME ""
#endif
#ifndef MUSTER_PLUGIN_VERSION
#define MUSTER_PLUGIN_VERSION ""
#endif

/// Begins the function that registers a plugin's components. It may run more than once in a process. It also labels the
/// file, so that its name and version can be read without running it.
#define MUSTER_PLUGIN(registry)                                                                      \
  extern "C" [[gnu::visibility("default")]] const char* muster_label() {                             \
    return "@(#)muster plugin|" MUSTER_PLUGIN_NAME "|" MUSTER_PLUGIN_VERSION "|";                    \
  }                                                                                                  \
  extern "C" [[gnu::visibility("default")]] int muster_api_version() { return muster::api_version; } \
  extern "C" [[gnu::visibility("default")]] void muster_register(muster::Registry&(registry))
