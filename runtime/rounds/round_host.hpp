#pragma once

#include <functional>
#include <set>
#include <stop_token>

#include "core/job/component_host.hpp"
#include "protocols/server_protocol.hpp"
#include "rounds/job_state.hpp"
#include "rounds/round_signals.hpp"
#include "rounds/timekeeper.hpp"

namespace muster {

/// Unwinds a controller when its job stops. It is no std::exception, so that a controller's handlers let it pass.
struct RoundCancelled {};

/// What a server or an edge lends to the round loop.
struct RoundHost {
  ComponentHost& components;
  const JobSpec& spec;
  TaskBroker& broker;
  Roster& roster;
  Timekeeper& time;
  RoundSignals& signals;
  /// The name in the certificate of the server or the edge.
  std::string name;
  std::stop_token stop;
  /// How many retunes the components are built with.
  int retunes = 0;
  /// Where the loop runs, for messages.
  std::string place = "the server";
  /// Asked before each attempt. It returns why none may begin yet, or nothing.
  std::function<std::string()> hold = [] { return std::string(); };
  /// At an edge, by site: versions of its state that the server above may still go back to.
  std::map<std::string, std::vector<std::string>> kept_states;
  /// Opens a file of a committed checkpoint. Empty where there is no store.
  std::function<Bytes(const proto::BlobRef&)> open_blob;
  /// Called once the job has its sites. It throws if the job names one that does not exist, and returns warnings.
  std::function<std::vector<std::string>()> check_names = [] { return std::vector<std::string>(); };
  /// Whether the job was submitted to an earlier release.
  bool predates = false;
  /// For a controller whose policy has none.
  Duration retry_delay{};
  /// Whether the job goes on from a round of another.
  bool is_clone = false;
  /// Holds the members' plugins against each other, and notes them in the state. It returns why no attempt may begin
  /// yet, or nothing, and throws if none ever can.
  std::function<std::string(const Members&, JobState&)> check_plugins = [](const Members&, JobState&) {
    return std::string();
  };
  /// The server's halves of the result protocols, for one attempt of this controller.
  std::function<std::vector<std::unique_ptr<ServerProtocol>>(const JobTerms&, int controller)> protocols =
      server_protocols;
};

/// How far a job has come. It outlasts the loop, which is made anew with the components at each retune.
struct JobProgress {
  JobState committed;
  /// Apart from that, since each attempt copies it.
  Appended appended;
  TensorEncoder encoder;
  TensorHistory history;

  // Of the round after the committed one.
  int failed_attempts = 0;
  /// Those of the failed attempts that count toward `max_failed_rounds`.
  int counted_failures = 0;
  /// Attempts that were repeated because they were interrupted, or a site was disabled.
  int repeats = 0;
  /// What sites have said of their failures in the latest attempt.
  struct Causes {
    /// No wait would mend one of them.
    bool lasting = false;
    /// A site has restarted in the middle of a masked sum, or a process that the controller needs was killed.
    bool interrupted = false;
  };
  Causes causes;
  /// The sites whose result was refused, and which must not answer again from memory.
  std::set<std::string> refused;
};

}  // namespace muster
