#pragma once

#include <cstdint>
#include <string>

namespace muster::test {

/// What happened in one world.
struct Story {
  /// The first promise that was broken. Empty if none was.
  std::string broken;
  /// The same whenever the seed is.
  std::uint64_t trace = 0;
  std::string model_digest;

  // What the world has thrown at the job.
  int server_deaths = 0;
  int site_deaths = 0;
  int failed_attempts = 0;
  int refused_results = 0;
};

/// Runs one job, which the seed picks, through the server's real round loop, broker and SQLite store and the sites'
/// real task pipelines. The clock moves by hand. The network drops, repeats, delays and reorders. The server and the
/// sites are killed, or lose power, at any write.
Story run_world(std::uint64_t seed);

}  // namespace muster::test
