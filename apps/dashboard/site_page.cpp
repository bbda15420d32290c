#include "dashboard/site_page.hpp"

#include <mutex>

#include <muster/text.hpp>

#include "core/base/clock.hpp"
#include "site/agent/workspace.hpp"

namespace muster::cli {
namespace {

Json datasets_json(const SiteConfig& config, const Json& budgets) {
  Json datasets = Json::array();
  for (const ComponentEntry& entry : config.own.datasets) {
    const auto found = config.policy.dataset_rules.find(entry.id());
    const DatasetRules rules = found != config.policy.dataset_rules.end() ? found->second : DatasetRules();
    Json releases = rules.releases ? Json::array() : Json();
    for (const ReleaseKind kind : rules.releases.value_or(std::set<ReleaseKind>())) releases.push_back(describe(kind));
    datasets.push_back({{"name", entry.id()},
                        {"open", config.policy.allows_dataset(entry.id())},
                        {"submitters", rules.submitters},
                        {"orgs", rules.orgs},
                        {"releases", releases},
                        {"budget", budgets.value(entry.id(), Json())}});
  }
  return datasets;
}

Json policy_json(const SiteConfig& config) {
  return {{"manual", config.policy.manual_approval},
          {"min_count", config.policy.min_count},
          {"submitters", config.policy.submitters},
          {"orgs", config.policy.orgs},
          {"takes_code", !config.code.job_code.empty() && config.code.job_code.front() != "deny"},
          {"sandbox", config.resources.sandbox.has_value()},
          {"masks", config.policy.require_secure_aggregation.has_value()}};
}

class SitePage final : public PageApi {
 public:
  explicit SitePage(Steward steward) : steward_(std::move(steward)) {}

  std::string first_page() const override { return "site.html"; }
  bool changes(const std::string& call) const override { return matches_any({"approve", "reject", "leave"}, call); }

  std::optional<WebResponse> answer(const std::string& call, const WebRequest& request) override {
    const std::scoped_lock lock(mutex_);
    if (call == "site") return json_response(overview());
    if (call == "file")
      return WebResponse{.body = steward_.read_file(parameter(request, "id"), parameter(request, "path"))};
    if (call == "audit.csv") return WebResponse{.type = "text/csv; charset=utf-8", .body = audit_csv()};
    if (!changes(call)) return std::nullopt;
    const Steward::Decision decision{parameter(request, "id"), parameter(request, "reason"),
                                     parameter(request, "until"), parameter(request, "digest")};
    read_again_at_ = {};
    return json_response({{"done", call == "approve"  ? steward_.approve(decision)
                                   : call == "reject" ? steward_.reject(decision)
                                                      : steward_.leave(decision)}});
  }

 private:
  Json overview() {
    const SiteConfig config = steward_.config();
    const Kit& kit = steward_.kit();
    // A long log takes a while, and the machine's time belongs to its jobs.
    if (const Instant began = Clock::now(); began >= read_again_at_) {
      log_ = {};
      trail_ = steward_.read_log([this](const Json& record) { log_.add(record); });
      budgets_ = budgets_json(config.policy.privacy_budget, steward_.workspace(), kit.identity.name, trail_);
      read_again_at_ = began + (20 * (Clock::now() - began));
    }
    const auto silence = time_since_contact(steward_.workspace());
    return {{"project", kit.project},
            {"site", kit.identity.name},
            {"connected", silence && *silence <= longest_healthy_silence},
            {"policy", policy_json(config)},
            {"datasets", datasets_json(config, budgets_)},
            {"jobs", steward_.jobs(log_)},
            {"records", trail_.records},
            {"faults", trail_.faults}};
  }

  std::string audit_csv() const {
    Outflow log;
    std::string csv = audit_csv_header;
    steward_.read_log([&](const Json& record) {
      const JobOutflow* job = log.add(record);
      if (const auto departure = job != nullptr ? Departure::of(record) : std::nullopt)
        csv += audit_csv_line(record, *job, *departure);
    });
    return csv;
  }

  std::mutex mutex_;
  Steward steward_;
  Instant read_again_at_;
  Outflow log_;
  AuditTrail trail_;
  Json budgets_;
};

}  // namespace

std::unique_ptr<PageApi> site_page(Steward steward) { return std::make_unique<SitePage>(std::move(steward)); }

}  // namespace muster::cli
