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
/// These two throw Error unless every value is `expected`, or as near to it as masks' rounding leaves it.
void require_values(const Tensor& tensor, double expected);
void require_model(const test::Results& results, double expected);
/// Waits for up to an hour until the job has ended, and calls `look` meanwhile.
void await_long_job(test::Federation& federation, const std::string& id, const std::function<void()>& look = [] {});
/// From one end to the next, after the first `warm`.
double seconds_per_round(const test::Results& results, int warm);

/// Runs a command of peers.py, and returns the JSON that it prints.
test::Json ask_peer(std::vector<std::string> arguments);

std::string peers_script();

void analyses();
void boosting();
void many_trees();
void far_trees();
void huge_model();
void frozen_model();
void far_sites();
void slow_sites();
void diloco();
/// Runs the link of `far_sites` to a port, for the peers. It prints its own port, and ends with its standard input.
void relay(const std::string& server_port);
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
