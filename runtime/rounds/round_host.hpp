#pragma once

#include <functional>
#include <set>
#include <stop_token>
#include <string>

#include "broker/task_broker.hpp"
#include "core/job/component_host.hpp"
#include "rounds/job_state.hpp"

namespace muster {

/// Unwinds a controller when its job stops. It is no std::exception, so that a controller's handlers let it pass.
struct RoundCancelled {};

/// What a running job lends to one attempt at a round.
struct RoundHost {
  ComponentHost& run;
  const JobSpec& spec;
  Controller& controller;
  TaskBroker& broker;
  Roster& roster;
  TensorEncoder& encoder;
  const JobState& committed;
  /// Sites whose result was refused in this round, in any attempt.
  std::set<std::string>& refused;
  /// The name in the server's certificate.
  std::string server;
  std::stop_token stop;
  /// Called whenever the controller waits. Fires the events that are due, and throws if the round must end.
  std::function<void()> check_in;
  std::function<void(const std::string& reason)> set_waiting;
  /// How many retunes apply.
  int retunes = 0;
  /// For messages.
  std::string place = "the server";
  /// At an edge, by site: versions of its state that the server above may still go back to.
  const std::map<std::string, std::vector<std::string>>* kept_states = nullptr;
};

}  // namespace muster
