#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include <muster/process.hpp>

namespace muster::test {

struct Ran {
  int code = 0;
  std::string out;
  std::string err;
};

/// Runs a program to its end.
Ran run(ProcessOptions options);
/// The same, but throws with its output if it fails. Returns its stdout.
std::string run_ok(const ProcessOptions& options);

std::filesystem::path program();
Ran muster(std::vector<std::string> arguments);
/// An interpreter with the packages of tools/environments/interop.yml.
std::string python();
/// A plugin of tests/plugins.
std::filesystem::path test_plugin(const std::string& name);

/// Throws, naming `what`, if the condition has not come true within a minute.
void wait_until(const std::string& what, const std::function<bool()>& condition);

std::vector<int> children_of(int process);
/// A number from /proc/ID/status, such as "VmHWM" in kB. 0 if the process has gone.
long process_status(int process, const std::string& key);

}  // namespace muster::test
