#pragma once

// The forms in which `muster site audit` and the site's page both give out what has left.

#include "site/site_policy.hpp"
#include "steward/audit_trail.hpp"
#include "steward/outflow.hpp"

namespace muster::cli {

inline constexpr const char* audit_csv_header =
    "time,job,name,submitter,org,datasets,what,task,round,rows,bytes,sha256\n";
std::string audit_csv_line(const Json& record, const JobOutflow& job, const Departure& departure);

Json outflow_json(const JobOutflow& job);

/// By dataset. A ledger that lacks a release is among the trail's faults, since what it says is then too little.
Json budgets_json(const Budgets& budgets, const std::filesystem::path& workspace, const std::string& site,
                  AuditTrail& trail);

}  // namespace muster::cli
