#include "edge/edge_job.hpp"

#include "client/tensor_cache.hpp"
#include "core/tensor/payload_codec.hpp"
#include "core/tensor/safetensors.hpp"
#include "edge/edge_rounds.hpp"
#include "edge/result_sender.hpp"
#include "rounds/round_host.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

/// How often a sum that may not wait for ever is looked at.
constexpr Duration poll_interval(50);

AtEdges treatment_of(const PostedTask& task) { return static_cast<AtEdges>(task.message.at_edges()); }

/// The tensors are passed on as they came, and decoded only where they are read.
std::shared_ptr<const PostedTask> as_posted(const proto::Task& task, const Bytes& tensors, const std::string& edge,
                                            TensorHistory& history) {
  const auto posted = std::make_shared<PostedTask>(
      PostedTask{.info = {task.name(), task.controller(), task.round(), task.rounds(), task.step(), task.attempt()},
                 .data = decode_payload(task.head(), tensors),
                 .message = task,
                 .tensors = tensors});
  posted->message.mutable_peer()->set_sender(edge);
  posted->plain_bytes = task.plain_size();
  if (task.passing() || tensors.size() == 0) return posted;
  const std::vector<Tensor> stored = decode_safetensors(tensors).tensors;
  Blob parts(tensors.slice(0, tensors.size() - bytes_in(stored)));
  for (const Tensor& tensor : stored) parts.append(tensor.bytes());
  posted->changes = history.add(parts, task.digest());
  return posted;
}

}  // namespace

EdgeJob::EdgeJob(const EdgeParts& edge, std::string id)
    : edge_(edge),
      id_(std::move(id)),
      folder_(edge.setup.workspace / "jobs" / id_),
      broker_(id_, edge.roster, edge.setup.workspace / "spool", edge.setup.config.results, edge.log),
      sender_([this](const std::stop_token& stop) { send_results(stop); }),
      fetcher_([this](const std::stop_token& stop) { fetch_assignments(stop); }) {
  edge_.log.info("starting job {}", id_);
}

EdgeJob::~EdgeJob() { edge_.log.info("job {} has ended here", id_); }

void EdgeJob::close() {
  fetcher_.request_stop();
  sender_.request_stop();
  broker_.close("the job has ended");
}

std::shared_ptr<const EdgeJob::Submission> EdgeJob::submission(const std::stop_token& stop) {
  const std::scoped_lock lock(submission_mutex_);
  if (submission_ && submission_retunes_ >= retunes_) return submission_;
  proto::JobRequest request;
  request.set_job(id_);
  const auto bundle = ask_above(edge_, route::bundle, request, stop, std::mem_fn(&FileSource::list<proto::Bundle>));
  // The edge runs none of the job's code, and each site checks the signatures.
  const proto::FileList files = read_bundle(bundle).sent_files();
  Submission fetched{bundle.SerializeAsString()};
  for (const proto::FileEntry& file : files.files()) fetched.files[file.sha256()] = file;
  submission_retunes_ = bundle.retunes_size();
  return submission_ = std::make_shared<const Submission>(std::move(fetched));
}

JobSpec EdgeJob::spec_with(int retunes, const std::stop_token& stop) {
  proto::JobRequest request;
  request.set_job(id_);
  for (Backoff backoff(edge_.log, edge_retry_wait); !stop.stop_requested();) {
    try {
      proto::Bundle bundle;
      if (!bundle.ParseFromString(submission(stop)->control)) throw Error("the job's manifest is malformed");
      keep_retunes(bundle, retunes);
      const OpenedBundle opened = read_bundle(bundle);
      const auto file = std::ranges::find(opened.files.files(), "job.yml", &proto::FileEntry::path);
      if (file == opened.files.files().end()) throw Error("the job has no job.yml");
      const auto fetch = [&](const FileSource& source) { return cache_of(edge_).fetch(source, *file); };
      if (!job_text_) job_text_ = ask_above(edge_, route::bundle, request, stop, fetch).text();
      return parse_job(*job_text_, folder_, opened.overrides);
    } catch (const Refusal& refusal) {
      backoff.failed(refusal.what(), stop);
    } catch (const MachineFault& fault) {
      backoff.failed(fault.what(), stop);
    }
  }
  throw RoundCancelled();
}

void EdgeJob::fetch_assignments(const std::stop_token& stop) {
  const Spool::Use spooling(&broker_.spool());
  Client client(edge_.setup.kit, edge_.setup.config.connections.stall_timeout);
  Backoff backoff(edge_.log, edge_retry_wait);
  Streams streams(client);
  for (TensorCache cache(streams); !stop.stop_requested();) {
    proto::AssignmentsRequest request;
    request.mutable_fetch()->set_job(id_);
    request.mutable_fetch()->set_hold_ms(client.hold().count());
    const std::size_t progress = cache.progress();
    std::unique_lock lock(mutex_);
    for (const auto& [id, assigned] : assignments_) request.add_holding(id);
    std::stop_source cut = ask_again_ = {};
    lock.unlock();
    try {
      const std::stop_callback on_stop(stop, [&cut] { cut.request_stop(); });
      cache.describe_in(*request.mutable_fetch(), stop);
      proto::RelayedAssignments reply;
      Bytes tensors;
      client.call(
          route::assignments, {request.SerializeAsString()},
          [&](Incoming& message) {
            reply = message.parse<proto::RelayedAssignments>();
            tensors = cache.receive(request.fetch(), reply.task(), message, cut.get_token());
          },
          cut.get_token());
      backoff.succeeded();
      withdraw(reply);
      if (!reply.assignments().empty()) post(reply, tensors);
      // Either is settled by another thread: the heartbeat's, or the uplink's.
      if (reply.over() || (reply.wants_attendance() && reply.assignments().empty()))
        AbortSignal(stop).wait_for(poll_interval);
    } catch (const std::exception& error) {
      if (cache.progress() != progress) backoff.progressed();
      if (!cut.stop_requested()) backoff.failed(error.what(), stop);
    }
  }
  rounds_ = {};
}

void EdgeJob::withdraw(const proto::RelayedAssignments& reply) {
  const std::scoped_lock lock(mutex_);
  if (reply.wants_attendance()) joins_told_.reset();
  const std::set spared(reply.spared().begin(), reply.spared().end());
  for (const std::uint64_t id : reply.withdrawn()) {
    const auto assigned = assignments_.extract(id);
    if (!assigned) continue;
    Batch& batch = *assigned.mapped().batch;
    if (spared.contains(id)) broker_.spare(assigned.mapped().posted);
    broker_.withdraw(assigned.mapped().posted);
    batch.unanswered.erase(id);
    std::erase_if(batch.held, [id](const Arrival& arrival) { return arrival.assignment.origin == id; });
    if (batch.unanswered.empty()) batch.cancel.request_stop();
  }
}

void EdgeJob::post(const proto::RelayedAssignments& reply, const Bytes& tensors) {
  const auto task = as_posted(reply.task(), tensors, edge_.setup.kit.identity.name, history_);
  retunes_ = std::max(retunes_.load(), reply.task().retunes());
  const auto relayed = std::make_shared<Batch>();
  const auto trained = std::make_shared<Batch>();
  std::vector<Assignment> own;
  {
    const TaskBroker::Posting posting(broker_);
    const std::scoped_lock lock(mutex_);
    for (const proto::Task& assigned : reply.assignments()) {
      Assignment assignment{.site = assigned.site(),
                            .agent = edge_.roster.agent_of(assigned.site()),
                            .task = task,
                            .state = assigned.state(),
                            .committed_state = assigned.committed_state(),
                            .kept_states = {assigned.kept_states().begin(), assigned.kept_states().end()},
                            .rerun = assigned.rerun(),
                            .origin = assigned.assignment()};
      // A site trains with the edge that it dials.
      const bool trains = treatment_of(*task) == AtEdges::train && assigned.via() == edge_.setup.kit.identity.name;
      edge_.roster.place(assignment.agent, assigned.via());
      if (trains) own.push_back(assignment);
      (trains ? trained : relayed)->unanswered.insert(assigned.assignment());
      assignments_[assignment_of_[assigned.site()] = assigned.assignment()] = {
          assigned.site(), trains ? 0 : broker_.post(std::move(assignment)), trains ? trained : relayed};
    }
    if (treatment_of(*task) == AtEdges::average) summing_.push_back(relayed);
  }
  if (!own.empty()) start_rounds(std::move(own), trained->cancel);
}

void EdgeJob::start_rounds(std::vector<Assignment> assignments, const std::stop_source& cancel) {
  // Any earlier rounds have been withdrawn, and end at once.
  rounds_ = {};
  rounds_ = std::jthread([this, assignments = std::move(assignments),
                          cancel = cancel](const std::stop_token& stop) mutable {
    const std::stop_callback on_stop(stop, [&cancel] { cancel.request_stop(); });
    const Spool::Use spooling(&broker_.spool());
    try {
      const auto load_job = [&] { return spec_with(assignments.front().task->message.retunes(), cancel.get_token()); };
      broker_.relay(
          run_edge_rounds({edge_, broker_, id_, load_job, assignments, folder_ / "checkpoints", cancel.get_token()}));
    } catch (const RoundCancelled&) {
      edge_.log.info("the rounds of job {} are withdrawn", id_);
    }
  });
}

std::vector<std::vector<Arrival>> EdgeJob::sort_out(std::vector<Arrival> arrivals) {
  std::vector<std::vector<Arrival>> groups;
  for (Arrival& arrival : arrivals) {
    const PostedTask& task = *arrival.assignment.task;
    const bool sums = treatment_of(task) == AtEdges::average && PartialSum::fits(arrival);
    const std::scoped_lock lock(mutex_);
    const auto assigned = assignments_.find(arrival.assignment.origin);
    if (assigned == assignments_.end()) continue;
    Batch& batch = *assigned->second.batch;
    batch.unanswered.erase(assigned->first);
    if (sums && batch.held.empty() && task.message.has_linger_ms())
      batch.due = Clock::now() + Duration(task.message.linger_ms());
    if (!sums && (groups.empty() || !arrival.batch || groups.back().back().batch != arrival.batch))
      groups.emplace_back();
    (sums ? batch.held : groups.back()).push_back(std::move(arrival));
  }
  return groups;
}

std::vector<std::vector<Arrival>> EdgeJob::take_due_sums() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::vector<Arrival>> due;
  for (const auto& batch : summing_)
    if (!batch->held.empty() && (batch->unanswered.empty() || Clock::now() >= batch->due))
      due.push_back(std::exchange(batch->held, {}));
  summing_.remove_if([](const auto& batch) { return batch->unanswered.empty(); });
  return due;
}

void EdgeJob::send_results(const std::stop_token& stop) {
  const Spool::Use spooling(&broker_.spool());
  ResultSender sender(edge_, id_, [&](const std::vector<std::uint64_t>& answered, bool received) {
    // The assignments that are still open then come again, and their sites answer from their caches.
    if (!received) AbortSignal(stop).wait_for(poll_interval);
    const std::scoped_lock lock(mutex_);
    for (const std::uint64_t id : answered) assignments_.erase(id);
    if (!received) ask_again_.request_stop();
  });
  while (!stop.stop_requested()) {
    for (const auto& group : sort_out(broker_.take_relayed(Clock::now() + poll_interval, stop)))
      sender.forward(group, stop);
    for (const auto& results : take_due_sums()) sender.send_mean(results, stop);
  }
}

void EdgeJob::abort(const proto::SideMessage& message) {
  const std::scoped_lock lock(mutex_);
  for (const std::uint64_t id : message.assignments())
    if (const auto assigned = assignments_.find(id); assigned != assignments_.end())
      broker_.abort_at(assigned->second.site, id);
}

void EdgeJob::translate(proto::Report& report) {
  const std::string site = broker_.site_of(report.progress().assignment());
  const std::scoped_lock lock(mutex_);
  if (report.has_progress()) report.mutable_progress()->set_assignment(site.empty() ? 0 : assignment_of_[site]);
  if (report.refused_retunes() > 0) return;
  for (const auto& leave : report.leaves()) {
    if (!leave.site().empty() && edge_.roster.agent_of(leave.site()) != report.agent()) continue;
    proto::Report& kept = leaves_[report.agent() + "/" + leave.site()] = leave_report(leave.site(), leave.cause());
    kept.set_job(id_);
    kept.set_agent(report.agent());
  }
}

void EdgeJob::describe_attendance(proto::News& news) {
  const Attendance own = broker_.attendance();
  const std::set<std::string>& joined = own.joined;
  const std::scoped_lock lock(mutex_);
  const auto told = std::exchange(joins_told_, joined.size());
  if (told == joined.size() && !news.complete() && !broker_.plugins(plugins_told_)) return;
  auto& attendance = *news.add_attendance();
  attendance.set_job(id_);
  attendance.mutable_joined()->Assign(joined.begin(), joined.end());
  attendance.mutable_external()->Assign(own.external.begin(), own.external.end());
  const PluginUses plugins = broker_.plugins().value_or(PluginUses());
  plugins_told_ = plugins.version;
  for (const auto& [agent, uses] : plugins.by_agent)
    for (const proto::PluginUse& use : uses) (*attendance.add_plugins() = use).set_agent(agent);
  if (!told || news.complete())
    for (const auto& [site, report] : leaves_) *news.add_reports() = report;
}

}  // namespace muster
