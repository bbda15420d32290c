#include "support/command.hpp"

#include <fstream>
#include <thread>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/base/clock.hpp"
#include "core/base/file.hpp"
#include "core/plugins/catalog.hpp"

namespace muster::test {
namespace {

// A sanitizer's build is not optimized, and takes many times as long over a large model.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr std::chrono::minutes patience(10);
#else
constexpr std::chrono::minutes patience(1);
#endif

}  // namespace

Ran run(ProcessOptions options) {
  const TemporaryFolder folder;
  options.out = folder.path() / "out";
  options.err = folder.path() / "err";
  const auto status = Process(options).wait_for(std::chrono::minutes(5));
  Ran ran{.out = read_text(options.out, -1), .err = read_text(options.err, -1)};
  if (!status || status->signal != 0)
    throw Error(fmt::format("{} {}: {}", fmt::join(options.command, " "), status ? status->describe() : "did not end",
                            ran.err));
  ran.code = status->code;
  return ran;
}

std::string run_ok(const ProcessOptions& options) {
  Ran ran = run(options);
  if (ran.code != 0)
    throw Error(fmt::format("{} exited with {}: {}{}", fmt::join(options.command, " "), ran.code, ran.out, ran.err));
  return std::move(ran.out);
}

std::filesystem::path program() { return install_prefix() / "bin" / "muster"; }

Ran muster(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), program());
  return run({.command = arguments});
}

std::string python() {
  const char* path = secure_getenv("MUSTER_TEST_PYTHON");
  if (path == nullptr) throw Error("set MUSTER_TEST_PYTHON, as `./dev` does");
  return path;
}

std::filesystem::path test_plugin(const std::string& name) {
  return install_prefix() / "tests" / "plugins" / (name + ".so");
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const Instant deadline = Clock::now() + patience;
  while (!condition()) {
    if (Clock::now() > deadline) throw Error("gave up waiting until " + what);
    std::this_thread::sleep_for(Duration(5));
  }
}

std::vector<int> children_of(int process) {
  std::vector<int> children;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (name.find_first_not_of("0123456789") == std::string::npos && process_status(std::stoi(name), "PPid") == process)
      children.push_back(std::stoi(name));
  }
  return children;
}

long process_status(int process, const std::string& key) {
  std::ifstream status(fmt::format("/proc/{}/status", process));
  for (std::string line; std::getline(status, line);)
    if (line.starts_with(key + ":")) return std::stol(line.substr(key.size() + 1));
  return 0;
}

}  // namespace muster::test
