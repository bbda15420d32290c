#include "personal.hpp"

#include <fmt/format.h>

#include <muster/update.hpp>

#include "evaluation.hpp"

namespace muster::controllers {
namespace {

std::map<std::string, std::vector<Result>> by_participant(const Round& round, const std::vector<Result>& results) {
  std::map<std::string, std::vector<Result>> groups;
  for (const Result& result : results) groups[round.participant_of(result.site)].push_back(result);
  return groups;
}

}  // namespace

void aggregate_personally(Round& round, Aggregator& aggregator, const std::vector<Result>& results) {
  auto& models = round.personal();
  for (const std::string& site : round.sites()) models.try_emplace(round.participant_of(site), round.model().tensors);
  std::vector<Result> participants;
  for (const auto& [name, own] : by_participant(round, results)) {
    const Payload base{.tensors = models.at(name)};
    Payload& mean = participants
                        .emplace_back(Result{.site = name,
                                             .payload = aggregate_model(aggregator, base, own, round.context(),
                                                                        "running values of " + name)})
                        .payload;
    mean.samples = 0;
    mean.weight = 0;
    for (const Result& result : own) {
      mean.samples += result.payload.samples;
      *mean.weight += result.payload.weight_in_mean();
    }
  }
  round.aggregate(aggregator, participants);
  aggregator.personalize(participants, round.context());
  for (Result& participant : participants) {
    mend_variances({.tensors = models[participant.site]}, participant.payload.tensors);
    models[participant.site] = std::move(participant.payload.tensors);
  }
}

void record_by_edge(Round& round, const std::string& split, const std::vector<Result>& results) {
  for (const auto& [name, own] : by_participant(round, results))
    if (name != own.front().site) record_pooled(round, fmt::format("{}@{:.58}", split, name), own);
}

}  // namespace muster::controllers
