#include "steward/audit_views.hpp"

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "site/release/privacy_ledger.hpp"
#include "site/release/result_audit.hpp"
#include "terminal/table.hpp"

namespace muster::cli {

std::string audit_csv_line(const Json& record, const JobOutflow& job, const Departure& departure) {
  const auto number = [&](const char* key) {
    return record.contains(key) ? std::to_string(count_in(record, key)) : "";
  };
  Row cells{text_in(record, "time"),
            job.id,
            job.name,
            job.submitter,
            job.org,
            departure.datasets,
            departure.what,
            text_in(record, "task"),
            number("round"),
            number("rows"),
            std::to_string(departure.bytes),
            text_in(record, "sha256")};
  for (std::string& cell : cells) cell = csv_cell(cell);
  return fmt::format("{}\n", fmt::join(cells, ","));
}

Json outflow_json(const JobOutflow& job) {
  Json sent = Json::array();
  for (const OutflowTotal& total : job.totals)
    sent.push_back({{"what", total.what},
                    {"datasets", total.datasets},
                    {"times", total.times},
                    {"bytes", total.bytes},
                    {"rows", total.rows > 0 ? Json(total.rows) : Json()},
                    {"first", total.first},
                    {"last", total.last}});
  return {{"id", job.id},
          {"name", job.name},
          {"submitter", job.submitter},
          {"org", job.org},
          {"since", job.since},
          {"parent", job.parent},
          {"ended_because", job.ended_because},
          {"ended_at", job.ended_at},
          {"decisions", job.decisions},
          {"record_privacy", job.record_privacy},
          {"sent", sent}};
}

Json budgets_json(const Budgets& budgets, const std::filesystem::path& workspace, const std::string& site,
                  AuditTrail& trail) {
  const PrivacyLedger ledger(ledger_folder(workspace, site), "", "");
  Json all = Json::object();
  try {
    if (!budgets.empty()) ledger.require_at_least(audited_releases(workspace, site));
    for (const auto& [dataset, budget] : budgets) {
      const double spent = ledger.epsilon_spent(dataset, budget);
      all[dataset] = {{"epsilon", budget.epsilon}, {"spent", spent}, {"left", std::max(budget.epsilon - spent, 0.0)}};
      if (budget.by_record)
        all[dataset].update({{"unit", "record"}, {"meaning", explain_record_privacy(budget.epsilon, budget.delta)}});
    }
  } catch (const std::exception& error) {
    trail.faults.push_back(fmt::format("What is left of the budgets is not known: {}", error.what()));
  }
  return all;
}

}  // namespace muster::cli
