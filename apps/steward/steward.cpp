#include "steward/steward.hpp"

#include "core/base/digest.hpp"
#include "site/agent/kept_jobs.hpp"
#include "site/release/leave_mark.hpp"
#include "wire/keyring.hpp"

namespace muster::cli {
namespace {

void check_reason(const std::string& reason) {
  if (constexpr std::size_t longest = 500; reason.size() > longest)
    throw InputError(fmt::format("a reason has at most {} bytes", longest));
}

/// What differs from the job's job.yml.
std::vector<std::string> changes_to(const OpenedBundle& bundle) {
  std::vector<std::string> changes = bundle.overrides;
  changes.resize(changes.size() - bundle.retuned.size());
  for (const auto& [signer, assignments] : bundle.retuners)
    for (const std::string& assignment : assignments)
      changes.push_back(fmt::format("{} (a retune by {})", assignment, signer.name));
  return changes;
}

}  // namespace

Steward::Steward(const std::filesystem::path& kit, std::filesystem::path workspace, std::filesystem::path settings)
    : kit_(Kit::load(kit)), workspace_(std::move(workspace)), settings_(std::move(settings)) {
  kit_.require(kit_.identity.role == Role::site, "a site's");
  kit_.keyring->revocations().keep_in(workspace_);
}

AuditTrail Steward::read_log(const std::function<void(const Json&)>& visit) const {
  return exists(workspace_ / "audit.jsonl") || exists(workspace_ / "jobs") ? read_audit_trail(workspace_, "", visit)
                                                                           : AuditTrail();
}

OpenedBundle Steward::offered(const std::string& job) const {
  const auto sent = JobRequest(workspace_, job).bundle();
  if (!sent)
    throw InputError(
        config().policy.manual_approval
            ? fmt::format("job {} does not wait at this site; `muster site jobs` shows those that do", job)
            : R"(this site takes jobs without asking; give its site.yml "approval: manual" under "policy")");
  return verify_bundle(kit_, *sent, sent->retunes_size() + 1);
}

const Json& Steward::request_json(const std::string& job) {
  const JobRequest request(workspace_, job);
  const auto sent = request.bundle();
  const std::string key =
      sent ? digest_of({sent->SerializeAsString(), settings_.empty() ? "" : read_text(settings_)}) : "none";
  auto& [known_for, json] = requests_[job];
  if (known_for == key) return json;
  known_for.clear();
  json = nullptr;
  if (!sent) return json;
  const OpenedBundle bundle = read_bundle(*sent);
  const JobCode code = code_in(bundle.files);
  json = {{"digest", terms_digest(bundle, request.files())},
          {"folder", request.files()},
          {"continues", bundle.origin.job},
          {"changes", Json::array()},
          {"code", {{"files", code.files}, {"digest", code.digest}}}};
  JobReview review;
  try {
    const OpenedBundle verified = offered(job);
    json["changes"] = changes_to(verified);
    review = review_job(config(), verified, request.files(), kit_.identity.name);
  } catch (const InputError& error) {
    review.obstacle = error.what();
  }
  if (review.has_plugins)
    review.releases.emplace_back(
        "The job carries plugins, which are unknown code: what they read and send is not known.");
  else if (review.releases.empty() && review.obstacle.empty())
    review.obstacle =
        "it lacks one of the job's components; `muster site check --job " + request.files().string() + "` says which";
  json.update({{"datasets", review.datasets},
               {"columns", review.columns},
               {"releases", review.releases},
               {"obstacle", review.obstacle}});
  known_for = key;
  return json;
}

std::string Steward::state_of(const JobOutflow& job, const Json& request) const {
  const KeptJobs kept(workspace_);
  const bool has_begun = exists(kept.folder_of(job.id));
  if (LeaveMark(workspace_, job.id).cause()) return "left";
  const Decisions decided = JobRequest(workspace_, job.id).decisions();
  if (!request.is_null()) {
    if (decided.rejection(request["digest"])) return "rejected";
    if (!decided.allow(request["digest"]) && (job.ended_at.empty() || !decided.has_lapsed())) return "waiting";
  }
  if (!job.ended_at.empty()) return "left";
  if (!request.is_null()) return has_begun ? "running" : "approved";
  if (has_begun) return kept.has_ended(job.id) ? "ended" : "running";
  if (!job.totals.empty()) return "ended";
  return decided.rejected.empty() ? "withdrawn" : "rejected";
}

Json Steward::jobs(const Outflow& log) {
  std::vector<JobOutflow> known = log.jobs();
  // The log that had a request's arrival may have been moved away since.
  for (const std::string& id : JobRequest::all_in(workspace_)) {
    const JobRequest request(workspace_, id);
    if (std::ranges::count(known, id, &JobOutflow::id) > 0 || !request.bundle()) continue;
    const OpenedBundle bundle = offered(id);
    known.push_back({id, load_job(request.files(), bundle.overrides).name, bundle.signer.name, bundle.signer.org});
  }
  Json all = Json::array();
  for (const JobOutflow& job : known) {
    if (!is_job_id(job.id)) continue;
    Json& json = all.emplace_back(outflow_json(job));
    json["request"] = request_json(job.id);
    json["state"] = state_of(job, json["request"]);
    json["until"] = JobRequest(workspace_, job.id).decisions().until;
  }
  return all;
}

std::string Steward::read_file(const std::string& job, const std::string& path) const {
  return read_text(path_inside(JobRequest(workspace_, job).files(), path), std::size_t{1} << 20U);
}

std::string Steward::digest_for(const Decision& decision) const {
  check_reason(decision.reason);
  std::string digest = terms_digest(offered(decision.job), JobRequest(workspace_, decision.job).files());
  if (!decision.digest.empty() && (decision.digest.size() < 12 || !digest.starts_with(decision.digest)))
    throw InputError(fmt::format(
        "job {} has the digest {}, and not the one given, so it may have changed since you looked; read it again",
        decision.job, digest));
  return digest;
}

std::string Steward::approve(const Decision& decision) {
  const std::string digest = digest_for(decision);
  if (const auto left = LeaveMark(workspace_, decision.job).cause())
    throw InputError(fmt::format("the site has left job {} for good; {}", decision.job, *left));
  if (const std::string obstacle = request_json(decision.job).value("obstacle", ""); !obstacle.empty())
    throw InputError(fmt::format("the site would refuse job {} all the same: {}", decision.job, obstacle));
  const Decisions now = JobRequest(workspace_, decision.job)
                            .approve(digest, decision.reason, decision.until, AuditLog(workspace_), kit_.identity.name);
  return fmt::format("{} has approved job {}, with the digest {:.12}, {}.", kit_.identity.name, decision.job, digest,
                     now.until.empty() ? "and with no end date" : fmt::format("until the end of {} in UTC", now.until));
}

std::string Steward::reject(const Decision& decision) const {
  const std::string digest = digest_for(decision);
  JobRequest(workspace_, decision.job).reject(digest, decision.reason, AuditLog(workspace_), kit_.identity.name);
  return fmt::format("{} has rejected job {}, and its submitter is told so.", kit_.identity.name, decision.job);
}

std::string Steward::leave(const Decision& decision) const {
  check_reason(decision.reason);
  if (!exists(workspace_ / "jobs") && !exists(workspace_ / "requests"))
    throw InputError(workspace_.string() + " has no jobs; give the site's --workspace");
  std::string told;
  for (const std::string& job :
       KeptJobs(workspace_).leave(decision.job, decision.reason, AuditLog(workspace_), kit_.identity.name))
    told += fmt::format("{} has left job {}{}, and makes no further result for it.\n", kit_.identity.name, job,
                        job == decision.job ? "" : ", which goes on from " + decision.job);
  return told + "What it has sent stays in the job's result.";
}

}  // namespace muster::cli
