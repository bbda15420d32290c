#pragma once

// What the server tells admins, as JSON. These shapes are a contract: add keys, and never change one.

#include <string>
#include <vector>

#include "broker/admission.hpp"
#include "server/results/record_json.hpp"
#include "server/scheduler/scheduler.hpp"

namespace muster {

std::string state_name(proto::JobRecord::State state);

/// By site.
Json privacy_json(const JobView& job);

std::string status_report(const JobView& job);
/// The status, with the next attempts at rounds after the first `seen` under "attempts".
std::string watch_report(const JobView& job, std::size_t seen);
/// The same with each site's part in the attempts, and the best rounds with their tables.
std::string rounds_report(const JobView& job, std::size_t seen);
std::string jobs_report(const std::vector<JobView>& jobs);
std::string sites_report(const Roster& roster, const Admission& admission);
std::string certificates_report(const std::vector<proto::Participant>& participants);
std::string stats_report(const std::map<std::string, proto::Report::Answer>& answers);
std::string names_report(const std::vector<std::string>& names);

}  // namespace muster
