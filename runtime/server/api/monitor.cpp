#include "server/api/monitor.hpp"

#include "server/api/reports.hpp"
#include "wire/keyring.hpp"

namespace muster {
namespace {

/// Prometheus's text format. All labels are Muster's own words, so none needs escaping or names a site or a job.
class Exposition {
 public:
  void begin(std::string_view name, std::string_view type, std::string_view help) {
    name_ = fmt::format("muster_{}", name);
    text += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name_, help, type);
  }
  /// `rest` is a suffix of the name, and labels.
  void add(std::string_view rest, auto value) { text += fmt::format("{}{} {}\n", name_, rest, value); }

  std::string text;

 private:
  std::string name_;
};

void add_totals(Exposition& out, const Counters::Totals& totals) {
  out.begin("round_attempts_total", "counter", "Attempts at rounds that this server has led.");
  out.add(R"({result="ok"})", totals.rounds_ok);
  out.add(R"({result="failed"})", totals.rounds_failed);
  out.begin("round_duration_seconds", "histogram", "How long those took.");
  for (std::size_t i = 0; i < totals.within.size(); ++i)
    out.add(fmt::format(R"(_bucket{{le="{}"}})", Counters::bounds[i]), totals.within[i]);
  for (const char* rest : {R"(_bucket{le="+Inf"})", "_count"}) out.add(rest, totals.rounds_ok + totals.rounds_failed);
  out.add("_sum", totals.seconds);
  out.begin("tensor_bytes_total", "counter", "Bytes of tasks and of results in those.");
  out.add(R"({direction="down"})", totals.bytes_down);
  out.add(R"({direction="up"})", totals.bytes_up);
  out.begin("refusals_total", "counter", "Requests that were refused.");
  for (const auto& [kind, count] : totals.refusals)
    out.add(fmt::format(R"({{request="{}",reason="{}"}})", kind.first, kind.second), count);
}

void add_federation(Exposition& out, Leader& leader) {
  std::vector<SiteStatus> all = leader.roster.sites();
  std::erase_if(all, [&](const SiteStatus& one) {
    return !one.online && (leader.roster.disabled(one.name) || leader.admission.find(one.name).revoked());
  });
  for (const bool edges : {false, true}) {
    out.begin(edges ? "edges" : "sites", "gauge", "Those that the leader has heard of, and that are not barred.");
    for (const bool online : {true, false})
      out.add(online ? R"({state="online"})" : R"({state="lost"})",
              std::ranges::count_if(
                  all, [&](const SiteStatus& one) { return one.is_edge == edges && one.online == online; }));
  }
  out.begin("machines_in_trouble", "gauge", "Sites and edges that report a full disk or the like.");
  out.add("", leader.roster.troubles().size());
  // One that has expired stays in the list until it is renewed or revoked.
  std::int64_t soonest = std::min(openssl::end_of(*leader.parts.kit.keyring->authority()),
                                  leader.parts.kit.keyring->own()->identity.expires);
  for (const proto::Participant& one : leader.admission.all())
    if (const std::string standing = standing_of(one);
        !one.role().empty() && (standing == "valid" || standing == "expired"))
      soonest = std::min(soonest, one.expires());
  out.begin("certificate_end_seconds", "gauge", "When the first of the certificates in use ends, since 1970.");
  out.add("", soonest);
  const auto jobs = leader.scheduler.counts();
  out.begin("jobs", "gauge", "Jobs by state.");
  for (std::size_t state = 0; state < jobs.size(); ++state)
    out.add(fmt::format(R"({{state="{}"}})", state_name(static_cast<proto::JobRecord::State>(state))), jobs[state]);
}

}  // namespace

WebResponse answer_monitor(const WebRequest& request, const ServerEnvironment& server,
                           const std::shared_ptr<Leader>& leader, const std::string& fault) {
  const std::string trouble = server.auditor.workspace().trouble();
  // A full disk leaves /health as it is, since admins must still reach the server to make room.
  if (request.path == "/health")
    return {.status = fault.empty() ? 200 : 503, .body = (fault.empty() ? "ok" : fault) + "\n"};
  if (request.path != "/metrics") return {.status = 404, .body = std::string("there are /metrics and /health\n")};
  Exposition out;
  out.begin("serving", "gauge", "Whether this server can answer requests.");
  out.add("", fault.empty() ? 1 : 0);
  out.begin("leader", "gauge", "Whether it runs the jobs.");
  out.add("", leader ? 1 : 0);
  out.begin("in_trouble", "gauge", "Whether its own machine has a full disk or the like.");
  out.add("", trouble.empty() ? 0 : 1);
  out.begin("disk_free_bytes", "gauge", "On the disk of its workspace.");
  out.add("", server.auditor.workspace().free_bytes());
  add_totals(out, server.counters.totals());
  if (leader) add_federation(out, *leader);
  return {.type = "text/plain; version=0.0.4; charset=utf-8", .body = out.text};
}

}  // namespace muster
