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

/// Begins the function that registers a plugin's components. It may run more than once in a process.
#define MUSTER_PLUGIN(registry)                                                                      \
  extern "C" [[gnu::visibility("default")]] int muster_api_version() { return muster::api_version; } \
  extern "C" [[gnu::visibility("default")]] void muster_register(muster::Registry&(registry))
