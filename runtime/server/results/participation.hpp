#pragma once

#include "server/results/record_json.hpp"

// Whose rows made a result, for summary.json and a job's status.
namespace muster {

/// By site, why the job has gone on without it.
Json absent_json(const proto::Checkpoint& last);

/// Adds `sites`, with the rounds that each took part in up to `last`, and `absent`, with the reason for each other.
void add_participation(Json& summary, const std::vector<proto::RoundRecord>& attempts, const proto::Checkpoint& last);

/// Adds `shares`, if the job has had asynchronous rounds: how much of the model's steps each site has made.
void add_shares(Json& json, const proto::Checkpoint& last);

}  // namespace muster
