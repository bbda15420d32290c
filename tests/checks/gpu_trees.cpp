// The part of `./dev gpu-check` that grows trees on a GPU and on the CPU, and compares their bytes.
//
//   muster_gpu_trees MODULE                    the small cases
//   muster_gpu_trees MODULE ROWS FILE          one large case, timed; FILE gets its features and labels, as float32

#include <chrono>
#include <fstream>
#include <iostream>

#include <dlfcn.h>

#include <muster/parallel.hpp>

#include "trees/made_up_rows.hpp"

namespace {

using namespace muster;

struct Timed {
  std::string bytes;
  double seconds;
};

Timed timed(boosting::BinnedRows& rows, const boosting::RowsSetup& setup, const test::Case& kind) {
  const auto began = std::chrono::steady_clock::now();
  return {test::grow_on(rows, setup, kind),
          std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count()};
}

void save(const test::MadeUp& data, const std::string& path) {
  std::ofstream file(path, std::ios::binary);
  file.exceptions(std::ios::failbit | std::ios::badbit);
  const auto write = [&](const std::vector<float>& values) {
    file.write(reinterpret_cast<const char*>(values.data()), std::ssize(values) * std::streamsize{sizeof(float)});
  };
  std::ranges::for_each(data.features, write);
  write(data.setup.labels);
}

/// Prints a line of JSON for each case.
void compare(const std::vector<std::string>& words) {
  void* library = dlopen(words.at(0).c_str(), RTLD_NOW);
  if (library == nullptr) throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe): there is one thread
  const auto& module = *static_cast<const boosting::GpuModule*>(dlsym(library, boosting::gpu_module_symbol));
  if (const char* obstacle = module.obstacle(0))
    throw std::runtime_error(std::string("there is no usable GPU: ") + obstacle);
  std::vector<test::Case> cases = test::cases_for_devices();
  if (words.size() > 1)
    cases = {
        {"large", {boosting::Loss::logistic}, boosting::RowMetric::logloss, std::stoul(words[1]), 28, 256, false, 100}};
  for (const test::Case& kind : cases) {
    const test::MadeUp data = test::made_up_rows(kind, static_cast<int>(usable_cores()));
    if (words.size() > 2) save(data, words[2]);
    const Timed cpu = timed(*boosting::rows_on_cpu(data.setup), data.setup, kind);
    const Timed gpu = timed(*module.open(0, data.setup), data.setup, kind);
    std::cout << std::boolalpha << R"({"name": ")" << kind.name << R"(", "same": )" << (cpu.bytes == gpu.bytes)
              << R"(, "cpu": )" << cpu.seconds << R"(, "gpu": )" << gpu.seconds << "}\n";
  }
}

}  // namespace

int main(int count, char** words) {
  try {
    compare({words + 1, words + count});
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << "\n";
    return 2;
  }
}
