#pragma once

#include <muster/round_rules.hpp>

#include "server_script.hpp"

namespace muster::python {

/// Does what a controller's script asks of its round. The other half is python/muster/server/_round.py.
class ScriptedRound {
 public:
  /// Under `masks`, the server sees no single result's tensors.
  ScriptedRound(Round& round, LentResults& results, const RoundRules& rules, Aggregator& aggregator, bool masks)
      : round_(round), results_(results), rules_(rules), aggregator_(aggregator), masks_(masks) {}

  /// Throws InputError for what the script has asked wrongly.
  Json serve(const Message& request);
  /// The results that have changed a task's model.
  const std::vector<Result>& updates() const { return updates_; }
  bool finishes_early() const { return finishes_early_; }

 private:
  Json run_task(const Json& order);
  Task task_of(const Json& order) const;
  /// The data of a task, or of one site's share in it.
  Payload data_of(const Json& share) const;
  Outcome dispatch(Task task, const Json& order) const;
  std::vector<Tensor> aggregate(const Json& chosen);
  void record(const Json& order) const;

  Round& round_;
  LentResults& results_;
  const RoundRules& rules_;
  Aggregator& aggregator_;
  bool masks_;
  /// What the script has handed over for its next task or aggregation.
  std::vector<std::vector<Tensor>> given_;
  std::vector<Result> updates_;
  /// Each site's last answer to the task "train".
  std::map<std::string, Result> trained_;
  bool finishes_early_ = false;
};

}  // namespace muster::python
