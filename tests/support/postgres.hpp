#pragma once

#include <optional>

#include "core/base/file.hpp"
#include "support/command.hpp"

namespace muster::test {

/// A PostgreSQL on loopback, from the programs in MUSTER_TEST_POSTGRES, which `./dev test` sets.
class Postgres {
 public:
  static constexpr const char* password = "open-sesame";
  /// One for all tests of this process.
  static Postgres& shared();

  Postgres();
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;
  ~Postgres() { crash(); }

  /// Returns its URL.
  std::string create_database();
  void start();
  /// Stops at once, so that the next start has to recover.
  void crash();
  /// Runs one of its programs, such as pg_dump.
  void run(const std::string& program, const std::vector<std::string>& arguments) const;

 private:
  ProcessOptions command(const std::string& program, const std::vector<std::string>& arguments) const;
  std::string url(const std::string& database) const;

  TemporaryFolder folder_;
  std::uint16_t port_;
  std::optional<Process> process_;
  int databases_ = 0;
};

}  // namespace muster::test
