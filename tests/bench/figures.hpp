#pragma once

#include <string>
#include <vector>

#include "bench/bare.hpp"

namespace muster::bench {

void show(const std::string& what, double value, const std::string& unit);
/// Shows a figure that must be at most, or at least, its target.
void hold(const std::string& what, double value, const std::string& unit, double most);
void reach(const std::string& what, double value, const std::string& unit, double least);
bool all_met();

/// VmHWM counts in units of 1,024 bytes.
inline double peak_mb(int process) { return static_cast<double>(test::process_status(process, "VmHWM")) * 1024 / 1e6; }
/// The shortest of several tries, in seconds.
double fastest(int tries, const std::function<void()>& work);
/// Throws Error unless every value is `rounds`.
void require_model(const test::Results& results, int rounds);
/// From one end to the next, after the first `warm`.
double seconds_per_round(const test::Results& results, int warm);

/// Runs a command of peers.py, and returns the JSON that it prints.
test::Json ask_peer(std::vector<std::string> arguments);

std::string peers_script();

void analyses();
void boosting();
void training();
void private_training();
void robust_rules();
void secure_rounds();
void many_sites();
void python_script();
void sandbox();
void long_queue();
void sparse_updates();
void tables();
/// Prints the seconds and the peak memory, as JSON. `tables` runs this in processes of their own.
void read_table(const std::string& entry, const std::string& use);

}  // namespace muster::bench
