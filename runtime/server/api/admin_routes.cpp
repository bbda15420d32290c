#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "server/api/call.hpp"
#include "server/api/reports.hpp"
#include "server/results/result_folder.hpp"
#include "wire/keyring.hpp"
#include "wire/routes.hpp"

namespace muster::answers {
namespace {

constexpr Duration status_hold(250);
constexpr Duration stats_timeout = std::chrono::seconds(5);

/// The job, after holding the request for a moment if its state is the one that the caller has seen.
JobView job_with_news(const Call& call) {
  const proto::JobRequest request = call.about();
  const auto state = call.job().record.state();
  if (request.seen() == state_name(state) && !is_final(state))
    call.scheduler.await_change(request.job(), state, status_hold, call.request.stop);
  return call.job();
}

}  // namespace

Outgoing sites(const Call& call) { return {sites_report(call.roster.sites(), call.admission)}; }
Outgoing jobs(const Call& call) { return {jobs_report(call.scheduler.views())}; }
Outgoing source(const Call& call) { return submission_of(call.job()); }

Outgoing certificates(const Call& call) {
  call.admission.note(call.server.kit.keyring->own()->identity);
  return {certificates_report(call.admission.all())};
}

Outgoing revoke(const Call& call) {
  const auto [names, faults] = call.server.kit.keyring->revocations().add(
      call.about().revocations(), [&](const std::string& id, const proto::Revocation& entry) {
        call.server.store.add_revocation(id, entry.SerializeAsString());
      });
  call.details["name"] = list_names(names, 100);
  std::vector<proto::Participant> revoked;
  for (const std::string& name : names) {
    call.admission.remember(name);
    // A list that is delivered late can name someone who has another certificate by now.
    if (revoked.emplace_back(call.admission.find(name)).revoked()) call.roster.expel(name, "is revoked");
  }
  call.roster.renew_orders();
  call.roster.wake_heartbeats();
  call.scheduler.wake();
  if (!faults.empty() || names.empty())
    throw InputError(faults.empty() ? "the request has no revocation" : faults.front());
  return {certificates_report(revoked)};
}

Outgoing disable(const Call& call) {
  call.admission.set_disabled(call.about().name(), true);
  call.roster.expel(call.about().name(), "is disabled");
  call.roster.renew_orders();
  return {certificates_report({call.admission.find(call.about().name())})};
}

Outgoing enable(const Call& call) {
  call.admission.set_disabled(call.about().name(), false);
  call.roster.renew_orders();
  return {certificates_report({call.admission.find(call.about().name())})};
}

Outgoing submit(const Call& call) {
  const auto signed_job = call.request.message.parse<proto::Bundle>();
  const OpenedBundle opened = verify_bundle(call.server.kit, signed_job);
  call.details["job"] = opened.id;
  if (opened.signer.name != call.caller() || !opened.retuners.empty() || !opened.withheld.empty())
    throw Refusal(HttpStatus::forbidden, fmt::format("the job is not signed by {} alone", call.caller()));
  if (!opened.origin.job.empty()) call.require(Right::control, owner_of(call.scheduler.view(opened.origin.job)));
  if (const JobCode code = code_in(opened.files); !code.digest.empty()) call.details["code"] = code.digest;
  call.scheduler.submit(signed_job, opened, call.request.message);
  return {status_report(call.scheduler.view(opened.id))};
}

Outgoing status(const Call& call) { return {status_report(job_with_news(call))}; }
Outgoing watch(const Call& call) { return {watch_report(job_with_news(call), call.about().after())}; }

Outgoing rounds(const Call& call) { return {"", rounds_report(call.job(), call.about().after())}; }

Outgoing logs(const Call& call) {
  const std::filesystem::path file = call.job().archive->log_file();
  return {"", std::filesystem::exists(file) ? file_bytes(file) : Bytes()};
}

Outgoing stats(const Call& call) {
  proto::SideMessage question;
  question.set_job(call.run()->id());
  question.set_topic(topic::get_stats);
  return {stats_report(call.roster.ask(std::move(question), stats_timeout, call.request.stop))};
}

Outgoing abort_job(const Call& call) {
  call.scheduler.abort(call.about().job(), "at the request of " + call.caller());
  return {status_report(call.job())};
}

Outgoing pause_job(const Call& call) {
  call.scheduler.pause(call.about().job(), "at the request of " + call.caller());
  return {status_report(call.job())};
}

Outgoing resume_job(const Call& call) {
  call.scheduler.resume(call.about().job());
  return {status_report(call.job())};
}

Outgoing retune(const Call& call) {
  if (proto::Retune retune; retune.ParseFromString(call.about().retune().manifest()))
    call.details["set"] = fmt::format("{:.1000}", fmt::to_string(fmt::join(retune.overrides(), ", ")));
  call.scheduler.retune(call.about().job(), call.about().retune(), call.caller());
  return {status_report(call.job())};
}

Outgoing abort_task(const Call& call) {
  const proto::JobRequest request = call.about();
  const auto run = call.run();
  run->log().info("{} aborts the running tasks", call.caller());
  return {names_report(run->broker().abort_tasks({request.tasks().begin(), request.tasks().end()}))};
}

Outgoing download(const Call& call) {
  const proto::JobRequest request = call.about();
  const FileSet files = result_folder(call.job(), request.has_round() ? std::optional(request.round()) : std::nullopt);
  return {files.list.SerializeAsString(), files.contents};
}

Outgoing remove_job(const Call& call) {
  std::string last = status_report(call.job());
  call.scheduler.remove(call.about().job());
  return {std::move(last)};
}

}  // namespace muster::answers
