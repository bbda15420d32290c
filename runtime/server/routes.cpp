#include "server/routes.hpp"

#include <array>
#include <fstream>

#include "core/file.hpp"
#include "server/authorization.hpp"
#include "server/reports.hpp"
#include "server/result_folder.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr Duration status_hold(250);
constexpr Duration stats_timeout = std::chrono::seconds(5);

struct Call {
  Scheduler& scheduler;
  Roster& roster;
  Request& request;

  const std::string& caller() const { return request.peer.name; }
  proto::JobRequest about() const { return request.message.parse<proto::JobRequest>(); }
  JobView job() const { return scheduler.view(about().job()); }

  std::shared_ptr<JobRun> run() const {
    const JobView view = job();
    if (!view.run)
      throw Refusal(HttpStatus::conflict, fmt::format("job {} is not running: its state is {}", view.record.id(),
                                                      state_name(view.record.state())));
    return view.run;
  }
};

Outgoing submission_of(const JobView& job) {
  return {job.record.bundle(), job.archive->submission().open(job.record.contents())};
}

// ---- For sites ----

Outgoing heartbeat(const Call& call) {
  return {call.roster.heartbeat(call.request.peer, call.request.message.parse<proto::Heartbeat>(), call.request.stop)
              .SerializeAsString()};
}

Outgoing bundle(const Call& call) {
  const std::string id = call.about().job();
  if (!call.roster.assigned(call.caller(), id))
    throw Refusal(HttpStatus::forbidden, fmt::format("{} is not part of job {:.64}", call.caller(), id));
  return submission_of(call.job());
}

Outgoing fetch(const Call& call) {
  const auto request = call.request.message.parse<proto::Fetch>();
  if (const auto run = call.scheduler.running(request.job()))
    return run->exchange().fetch(call.caller(), request, call.request.message, call.request.stop);
  proto::FetchReply reply;
  reply.set_end_run("the job has ended");
  return {reply.SerializeAsString()};
}

Outgoing result(const Call& call) {
  auto message = call.request.message.parse<proto::Result>();
  if (const auto run = call.scheduler.running(message.peer().job()))
    return {run->exchange().receive(call.caller(), std::move(message), call.request.message).SerializeAsString()};
  proto::Receipt receipt;
  receipt.set_verdict(proto::Receipt::REFUSED);
  receipt.set_reason("its job is not running");
  return {receipt.SerializeAsString()};
}

Outgoing hello(const Call& /*call*/) { return {}; }
Outgoing shared_result(const Call& call) { return share_result(call.job(), call.caller()); }

void log_points(const Call& call, const proto::Report& report) {
  const auto archive = call.scheduler.view(report.job()).archive;
  std::map<std::string, std::string> lines;
  for (const auto& point : report.points())
    if (call.roster.speaker_of(point.site()) == call.caller())
      lines[point.site()] += fmt::format("round {}, step {}: {:.200} = {}\n", point.round(), point.step(),
                                         printable(point.name()), point.value());
  for (const auto& [site, text] : lines) {
    std::filesystem::create_directories(archive->site_log_file(site).parent_path());
    std::ofstream(archive->site_log_file(site), std::ios::app) << text;
  }
}

Outgoing report(const Call& call) {
  const auto message = call.request.message.parse<proto::Report>();
  call.roster.take_answers(call.caller(), message);
  if (const auto run = call.scheduler.running(message.job())) run->exchange().report(call.caller(), message);
  if (message.points_size() == 0) return {};
  // A site's last points can arrive just after the job has ended.
  const auto last = call.scheduler.view(message.job()).archive->latest().value_or(proto::Checkpoint());
  if (std::ranges::any_of(last.members(),
                          [&](const auto& member) { return member.site() == message.points(0).site(); }))
    log_points(call, message);
  return {};
}

// ---- For admins ----

Outgoing sites(const Call& call) { return {sites_report(call.roster.sites())}; }
Outgoing jobs(const Call& call) { return {jobs_report(call.scheduler.views())}; }
Outgoing source(const Call& call) { return submission_of(call.job()); }

Outgoing submit(const Call& call) {
  const std::string id =
      call.scheduler.submit(call.request.peer, call.request.message.parse<proto::Bundle>(), call.request.message);
  return {status_report(call.scheduler.view(id))};
}

/// The job, after holding the request for a moment if its state is the one that the caller has seen.
JobView job_with_news(const Call& call) {
  const proto::JobRequest request = call.about();
  const auto state = call.job().record.state();
  if (request.seen() == state_name(state) && !is_final(state))
    call.scheduler.await_change(request.job(), state, status_hold, call.request.stop);
  return call.job();
}

Outgoing status(const Call& call) { return {status_report(job_with_news(call))}; }
Outgoing watch(const Call& call) { return {watch_report(job_with_news(call), call.about().after())}; }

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
  call.scheduler.retune(call.about().job(), call.about().overlay(), call.caller());
  return {status_report(call.job())};
}

Outgoing abort_task(const Call& call) {
  const proto::JobRequest request = call.about();
  const auto run = call.run();
  run->log().info("{} aborts the running tasks", call.caller());
  return {names_report(run->exchange().abort_tasks({request.tasks().begin(), request.tasks().end()}))};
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

struct Route {
  std::string_view path;
  Right right;
  Outgoing (*answer)(const Call&);
};

constexpr std::array routes{
    Route{route::fetch, Right::take_part, fetch},
    Route{route::result, Right::take_part, result},
    Route{route::heartbeat, Right::take_part, heartbeat},
    Route{route::report, Right::take_part, report},
    Route{route::bundle, Right::take_part, bundle},
    Route{route::shared_result, Right::take_part, shared_result},
    Route{route::hello, Right::take_part, hello},
    Route{route::sites, Right::view, sites},
    Route{route::jobs, Right::view, jobs},
    Route{route::status, Right::view, status},
    Route{route::watch, Right::view, watch},
    Route{route::logs, Right::view, logs},
    Route{route::stats, Right::view, stats},
    Route{route::submit, Right::submit, submit},
    Route{route::abort, Right::control, abort_job},
    Route{route::abort_task, Right::control, abort_task},
    Route{route::pause, Right::control, pause_job},
    Route{route::resume, Right::control, resume_job},
    Route{route::retune, Right::control, retune},
    Route{route::download, Right::control, download},
    Route{route::source, Right::control, source},
    Route{route::remove, Right::control, remove_job},
};

}  // namespace

Outgoing route_request(Scheduler& scheduler, Roster& roster, Request& request) {
  const auto* found = std::ranges::find(routes, request.route, &Route::path);
  if (found == routes.end())
    throw Refusal(HttpStatus::not_found, fmt::format("there is no route {:.200}", request.route));
  const Call call{scheduler, roster, request};
  Identity owner;
  if (found->right == Right::control && is_admin(request.peer.role)) {
    const proto::JobRecord record = call.job().record;
    owner = {.name = record.submitter(), .org = record.org()};
  }
  if (!allowed(request.peer, found->right, owner))
    throw Refusal(HttpStatus::forbidden,
                  fmt::format("{}, whose role is {}, may not use {}{}", call.caller(), to_string(request.peer.role),
                              found->path, owner.name.empty() ? "" : " on a job of " + owner.name));
  return found->answer(call);
}

}  // namespace muster
