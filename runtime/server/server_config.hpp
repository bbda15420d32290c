#pragma once

#include <chrono>
#include <filesystem>

#include "core/code_policy.hpp"
#include "wire/socket.hpp"

namespace muster {

/// server.yml.
struct ServerConfig {
  std::size_t max_jobs = 4;
  Duration stall_timeout = default_stall_timeout;
  Duration site_timeout = std::chrono::seconds(30);
  CodePolicy code;

  /// Throws InputError, with file and line.
  static ServerConfig load(const std::filesystem::path& file);
};

}  // namespace muster
