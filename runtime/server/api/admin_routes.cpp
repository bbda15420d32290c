#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/memory.hpp"
#include "server/api/call.hpp"
#include "server/api/reports.hpp"
#include "server/jobs/continuation.hpp"
#include "server/jobs/own_handlers.hpp"
#include "server/results/record_json.hpp"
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

/// Sets `id` as soon as that is known.
Outgoing take_submission(const Call& call, std::string& id) {
  auto signed_job = call.request.message.parse<proto::Bundle>();
  const std::size_t offset = signed_job.offset();
  signed_job.clear_offset();
  const OpenedBundle opened = verify_bundle(call.server.kit, signed_job);
  call.details["job"] = id = opened.id;
  if (opened.signer.name != call.caller() || !opened.retuners.empty() || !opened.withheld.empty())
    throw Refusal(HttpStatus::forbidden, fmt::format("the job is not signed by {} alone", call.caller()));
  if (!opened.origin.job.empty()) call.require(Right::control, owner_of(call.scheduler.view(opened.origin.job)));
  if (const JobCode code = code_in(opened.files); !code.digest.empty()) call.details["code"] = code.digest;
  // An admin whose answer was lost asks again.
  if (!call.scheduler.archive(opened.id)) {
    call.server.store.require_folder();
    const auto [bytes, files] = call.server.arriving.receive(opened, offset, call.request.message);
    if (!files) {
      call.details.clear();
      return {dump(Json{{"received", bytes}})};
    }
    call.scheduler.submit(signed_job, opened, *files);
  }
  const JobView job = call.scheduler.view(opened.id);
  if (const proto::Parent& parent = job.record.parent(); job.record.has_parent())
    call.details.insert(
        {{"parent", parent.job()}, {"parent_round", parent.round()}, {"first_model", parent.model().sha256()}});
  return {status_report(job)};
}

}  // namespace

Outgoing sites(const Call& call) { return {sites_report(call.roster, call.admission)}; }
Outgoing jobs(const Call& call) {
  constexpr std::size_t page = 100;
  constexpr std::size_t largest_page = 1000;
  const proto::JobRequest request = call.about();
  Scheduler::Filter filter{.name = request.name(),
                           .before = request.job(),
                           .limit = request.limit() == 0 ? page : std::min<std::size_t>(request.limit(), largest_page),
                           .with_all_begun = request.limit() == 0};
  for (int state = 0; state < proto::JobRecord::State_ARRAYSIZE; ++state)
    if (std::ranges::count(request.states(), state_name(static_cast<proto::JobRecord::State>(state))) > 0)
      filter.states.insert(static_cast<proto::JobRecord::State>(state));
  return {jobs_report(call.scheduler.views(filter))};
}

Outgoing source(const Call& call) {
  return call.server.shelf.serve("source", call.about(), [&] { return submission_of(call.job()); });
}

Outgoing certificates(const Call& call) {
  call.admission.note(call.server.kit.keyring->own()->identity);
  return {certificates_report(call.admission.all())};
}

Outgoing revoke(const Call& call) {
  const auto [names, faults] = call.site_service.revoke(call.about().revocations());
  call.details["name"] = list_names(names, 100);
  std::vector<proto::Participant> revoked;
  revoked.reserve(names.size());
  for (const std::string& name : names) revoked.push_back(call.admission.find(name));
  if (!faults.empty() || names.empty())
    throw InputError(faults.empty() ? "the request has no revocation" : faults.front());
  return {certificates_report(revoked)};
}

Outgoing disable(const Call& call) {
  call.admission.set_disabled(call.about().name(), true);
  call.roster.set_disabled(call.about().name(), true);
  call.roster.expel(call.about().name(), "is disabled");
  call.roster.renew_orders();
  return {certificates_report({call.admission.find(call.about().name())})};
}

Outgoing enable(const Call& call) {
  call.admission.set_disabled(call.about().name(), false);
  call.roster.set_disabled(call.about().name(), false);
  call.roster.renew_orders();
  return {certificates_report({call.admission.find(call.about().name())})};
}

Outgoing submit(const Call& call) {
  JobInfo job{.submitter = call.caller(), .org = call.request.peer.org};
  try {
    return take_submission(call, job.id);
  } catch (const NetworkError&) {
    throw;
  } catch (const Error& error) {
    if (!is_machine_fault())
      tell_of_refused_job(call.server.config, call.server.workspace, job, error.what(), call.server.log);
    throw;
  }
}

Outgoing status(const Call& call) {
  if (!call.about().has_round()) return {status_report(job_with_news(call))};
  const proto::RoundRecord last = last_extendable_round(call.job(), call.about().round());
  return {dump({{"round", last.sequence()}, {"controller", last.controller()}, {"its_round", last.round()}})};
}
Outgoing watch(const Call& call) { return {watch_report(job_with_news(call), call.about().after())}; }

Outgoing rounds(const Call& call) { return {"", rounds_report(call.job(), call.about().after())}; }

Outgoing logs(const Call& call) {
  call.server.store.require_folder();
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
  call.server.store.require_folder();
  const auto make = [&] {
    // A long history takes several times its size to write out, so one is made at a time, and the rest given back.
    static std::mutex one_at_a_time;
    const std::scoped_lock lock(one_at_a_time);
    FileSet files = result_folder(call.job(), request.has_round() ? std::optional(request.round()) : std::nullopt);
    release_freed_memory();
    std::string list = files.list.SerializeAsString();
    return FileOffer{std::move(list), std::move(files)};
  };
  return call.server.shelf.serve("download", request, make);
}

Outgoing remove_job(const Call& call) {
  std::string last = status_report(call.job());
  call.scheduler.remove(call.about().job());
  return {std::move(last)};
}

}  // namespace muster::answers
