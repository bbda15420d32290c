#pragma once

#include <chrono>
#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "wire/kit.hpp"

namespace muster {

class OptionReader;

/// How long a certificate can last, in milliseconds.
inline constexpr Range lifetimes{.min = 1000, .max = 20 * 365 * 864e5};

/// project.yml: who takes part in a federation.
struct Project {
  std::string name;
  std::vector<ServerAddress> servers;
  /// Edges, sites and admins.
  std::vector<Identity> clients;
  Duration valid_for = std::chrono::days(365);
  /// Where each edge among the clients listens.
  std::vector<ServerAddress> edges;
  /// Those that make their own keys.
  std::set<std::string> own_keys;
  /// Whether a new site's kit gets `profile: clinical`.
  bool clinical = false;

  /// Throws InputError, with file and line.
  static Project load(const std::filesystem::path& file);
  /// From a reader of that file, or from one that is describing.
  static Project read(OptionReader& reader);
};

}  // namespace muster
