#include "client/machine.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <thread>

#include <fmt/format.h>

#include <muster/parallel.hpp>

namespace muster {

proto::Machine measure_machine() {
  proto::Machine machine;
  // The load is that of the whole machine, however few of its cores this process may use.
  const unsigned cores = std::max(std::thread::hardware_concurrency(), 1U);
  if (double load = 0; getloadavg(&load, 1) == 1) machine.set_load(load / cores);
  std::ifstream memory("/proc/meminfo");
  for (std::string line; std::getline(memory, line);)
    if (line.starts_with("MemAvailable:")) machine.set_free_memory(std::stoull(line.substr(line.find(':') + 1)) * 1024);
  machine.add_devices(fmt::format("cpu x{}", usable_cores()));
  // The driver's device files say this with no need to load CUDA.
  for (int gpu = 0; std::filesystem::exists(fmt::format("/dev/nvidia{}", gpu)); ++gpu)
    machine.add_devices(fmt::format("cuda:{}", gpu));
  return machine;
}

}  // namespace muster
