#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "wire/kit.hpp"

namespace muster {

/// project.yml: who takes part in a federation.
struct Project {
  std::string name;
  std::vector<ServerAddress> servers;
  /// Sites and admins.
  std::vector<Identity> clients;
  Duration valid_for = std::chrono::days(365);

  /// Throws InputError, with file and line.
  static Project load(const std::filesystem::path& file);
};

}  // namespace muster
