#include "site/approval/inbox.hpp"

#include "core/base/digest.hpp"
#include "site/agent/kept_jobs.hpp"
#include "site/release/leave_mark.hpp"
#include "wire/job_files.hpp"
#include "wire/routes.hpp"

namespace muster {

Inbox::Inbox(const AgentSetup& agent, SiteConfig config, const AuditLog& audit, Log log, std::function<void()> on_news)
    : agent_(agent),
      config_(std::move(config)),
      audit_(audit),
      log_(std::move(log)),
      on_news_(std::move(on_news)),
      asks_first_(config_.policy.manual_approval),
      thread_([this](const std::stop_token& stop) { work(stop); }) {}

void Inbox::take(std::vector<proto::Offer> offers) {
  std::erase_if(offers, [](const proto::Offer& offer) { return !is_job_id(offer.job()); });
  offers.resize(std::min(offers.size(), max_offers));
  const std::scoped_lock lock(mutex_);
  offers_ = std::move(offers);
}

void Inbox::describe(proto::Machine& machine) const {
  const std::scoped_lock lock(mutex_);
  machine.set_asks_first(asks_first_);
  machine.mutable_decisions()->Assign(decisions_.begin(), decisions_.end());
}

void Inbox::work(const std::stop_token& stop) {
  for (Backoff backoff(log_, std::chrono::seconds(5)); !AbortSignal(stop).wait_for(Duration(250));) {
    read_settings();
    std::unique_lock lock(mutex_);
    const bool switched = std::exchange(asks_first_, config_.policy.manual_approval) != config_.policy.manual_approval;
    const auto offers = offers_;
    lock.unlock();
    if (switched) on_news_();
    try {
      if (offers) look(*offers, stop);
      backoff.succeeded();
    } catch (...) {
      if (!stop.stop_requested())
        backoff.failed("cannot look at a job that waits for approval: " + current_error(), stop);
    }
  }
}

void Inbox::read_settings() {
  try {
    const std::filesystem::path file = agent_.sites.front().config_now();
    const std::string digest = file.empty() ? "" : sha256(read_text(file));
    if (std::exchange(settings_digest_, digest) == digest) return;
    config_ = SiteConfig::load(file);
    std::erase_if(fetched_, [](const auto& job) { return job.second.digest.empty(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): they stay, and a job says what is wrong
  }
}

void Inbox::look(const std::vector<proto::Offer>& offers, const std::stop_token& stop) {
  for (const std::string& job : JobRequest::all_in(agent_.workspace)) {
    if (std::ranges::count(offers, job, &proto::Offer::job) > 0) continue;
    if (const JobRequest request(agent_.workspace, job); exists(request.files())) request.close();
    fetched_.erase(job);
  }
  std::vector<proto::Decision> decisions;
  // One job that cannot be fetched must not hold up the others.
  std::exception_ptr fault;
  for (const proto::Offer& offer : offers) {
    try {
      Fetched& fetched = fetched_[offer.job()];
      if (fetched.retunes != offer.retunes()) fetched = fetch(offer, stop);
      decisions.push_back(decision_on(offer.job(), fetched));
    } catch (...) {
      fault = std::current_exception();
    }
  }
  std::unique_lock lock(mutex_);
  const bool same = same_messages(std::exchange(decisions_, decisions), decisions);
  lock.unlock();
  if (!same) on_news_();
  if (fault) std::rethrow_exception(fault);
}

Inbox::Fetched Inbox::fetch(const proto::Offer& offer, const std::stop_token& stop) const {
  Client client(agent_.kit, config_.stall_timeout);
  proto::JobRequest about;
  about.set_job(offer.job());
  const FileSource source{client, route::inspect, about, stop};
  auto sent = source.list<proto::Bundle>();
  keep_retunes(sent, offer.retunes());
  const JobRequest request(agent_.workspace, offer.job());
  try {
    // The server has taken the job while its certificates were valid.
    const OpenedBundle job = verify_bundle(agent_.kit, sent, sent.retunes_size() + 1);
    if (job.id != offer.job()) throw InputError("the server sent another job in its place");
    config_.policy.check_signers(job);
    audit_.workspace().require();
    mark_as_inspected(request.files());
    KeptJobs(agent_.workspace).cache().unpack(source, job.sent_files(), request.files());
    const std::string digest = terms_digest(job, request.files());
    const auto before = request.bundle();
    if (!before || terms_digest(read_bundle(*before), request.files()) != digest) {
      const std::string name = load_job(request.files(), job.overrides).name;
      audit_.record(job.signer.name, "request", "received",
                    {{"job", job.id}, {"name", name}, {"org", job.signer.org}, {"digest", digest}});
      if (!request.decisions().allow(digest))
        log_.info("job {} waits for approval; `muster site jobs` shows what it asks for", job.id);
    }
    request.open(sent);
    return {offer.retunes(), digest};
  } catch (const PolicyRefusal&) {  // NOLINT(bugprone-empty-catch): the Supervisor refuses it, and says why
  } catch (const InputError&) {     // NOLINT(bugprone-empty-catch): likewise
  }
  request.close();
  return {offer.retunes(), ""};
}

proto::Decision Inbox::decision_on(const std::string& job, const Fetched& fetched) const {
  proto::Decision decision;
  decision.set_job(job);
  decision.set_retunes(fetched.retunes);
  const Decisions decided = JobRequest(agent_.workspace, job).decisions();
  const bool has_begun = exists(KeptJobs(agent_.workspace).folder_of(job));
  // A job that the site has left needs no approval, and one whose approval lapses before it begins waits for another.
  auto cause = LeaveMark(agent_.workspace, job).cause();
  if (!cause) cause = decided.rejection(fetched.digest);
  if (!cause && has_begun) cause = decided.lapse();
  decision.set_cause(cause.value_or(""));
  if (cause)
    decision.set_verdict(proto::Decision::REJECTED);
  else if (fetched.digest.empty() || decided.allow(fetched.digest))
    decision.set_verdict(proto::Decision::READY);
  return decision;
}

}  // namespace muster
