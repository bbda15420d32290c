#include "server/cluster/cluster.hpp"

#include "core/base/digest.hpp"

namespace muster {
namespace {

using State = ClusterMember::State;

constexpr int ticks_per_lease = 20;

const std::string& name_of(const ClusterMember& member) { return member.record.name(); }

}  // namespace

Cluster::Cluster(ServerEnvironment& environment)
    : environment_(environment),
      name_(environment.setup.kit.identity.name),
      lease_time_(environment.setup.config.lease),
      store_(environment.setup.cluster, sha256(read_text(environment.setup.kit.authority_file()))) {
  try {
    step();
  } catch (const InputError&) {
    throw;
  } catch (const Error& error) {
    end_term(error.what(), LogLevel::warning);
  }
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

Cluster::~Cluster() {
  thread_ = {};
  try {
    hand_over();
    if (enrolled_) store_.set_state(name_, State::stopped);
  } catch (const Error& error) {
    environment_.log.warning("cannot leave the cluster in good order: {}", error.what());
  }
}

std::shared_ptr<Cluster::Term> Cluster::current() const {
  const std::scoped_lock lock(mutex_);
  return term_;
}

std::shared_ptr<Leader> Cluster::leader() const {
  const auto term = current();
  return term && term->valid() ? term->leader : nullptr;
}

std::string Cluster::fault() const {
  const std::scoped_lock lock(mutex_);
  if (!term_) return fault_;
  return term_->valid() ? "" : "it has lost the lease or the database";
}

void Cluster::turn_away() const {
  const std::string why = fault();
  throw Refusal(HttpStatus::unavailable,
                fmt::format("{} cannot answer now: {}", name_, why.empty() ? "the leader has changed" : why));
}

// A leader whose term has ended would tell sites that their jobs are over. So its answers count only if it is still
// valid once they are made.
template <class Call>
auto Cluster::within_term(const Call& call) {
  const auto term = current();
  try {
    if (term && term->valid())
      if (auto result = call(*term); term->valid()) return result;
  } catch (...) {
    if (term->valid()) throw;
  }
  turn_away();
}

std::size_t Cluster::screen(const Identity& peer, const std::string& route) {
  return within_term([&](const Term& term) { return term.service().screen(peer, route); });
}

Outgoing Cluster::answer(Request& request) {
  return within_term([&](const Term& term) {
    std::stop_source either;
    const auto end = [&] { either.request_stop(); };
    const std::stop_callback stopping(request.stop, end);
    const std::stop_callback over(term.over.get_token(), end);
    // The term may have changed while the request was read.
    term.service().screen(request.peer, request.route);
    Request passed{request.peer, request.route, request.message, either.get_token(), request.session};
    return term.service().answer(passed);
  });
}

void Cluster::work(const std::stop_token& stop) {
  while (!AbortSignal(stop).wait_for(lease_time_ / ticks_per_lease)) {
    try {
      step();
    } catch (const std::exception& error) {
      end_term(error.what(), LogLevel::warning);
      // When the database returns, the last leader has the first turn, and so its jobs have not been through a crash.
      contend_from_ = std::max(contend_from_, Clock::now() + lease_time_ / 3);
      AbortSignal(stop).wait_for(lease_time_ / 10);
    }
  }
}

void Cluster::step() {
  const Instant began = Clock::now();
  const bool starting = !enrolled_;
  if (starting) store_.enrol(record_of(environment_.setup.kit));
  enrolled_ = true;
  store_.touch(name_);
  const std::vector<ClusterMember> members = store_.members();
  const auto own = std::ranges::find(members, name_, name_of);
  // A restored database does not know this server.
  enrolled_ = own != members.end();
  if (enrolled_ && own->state == State::drained) {
    hand_over();
    end_term("it has been drained");
    return environment_.setup.on_drained();
  }

  const Instant asked = Clock::now();
  const auto term = current();
  if (term && term->leader) {
    if (term->valid() && store_.renew(term->lease, lease_time_)) {
      *term->valid_until = asked + lease_time_;
      return drain(members);
    }
    const Store& store = *term->leader->store;
    throw Error(store.lost() ? store.loss() : "its lease has run out");
  }
  contend(starting, began, members);
}

void Cluster::contend(bool starting, Instant began, const std::vector<ClusterMember>& members) {
  const Lease lease = store_.lease();
  const Instant asked = Clock::now();
  // A database that has stalled has kept the leader from renewing too.
  if (asked - began > lease_time_ / 2) contend_from_ = std::max(contend_from_, asked + lease_time_ / 3);
  // The workspace's lock says that the process which took a lease under this name has ended.
  if (starting && lease.holder == name_) held_ = lease.number;
  const bool may_take = (held_ != 0 && lease.number == held_) || (lease.holder.empty() && asked >= contend_from_);
  const std::int64_t taken = may_take ? store_.take(name_, lease_time_, held_) : 0;
  if (taken == 0) return follow(lease, members);
  try {
    lead(taken, asked);
  } catch (const std::exception&) {
    // Unless the database is the cause, the fault is this server's, and the others get their turn.
    store_.renew(taken, {});
    held_ = 0;
    contend_from_ = Clock::now() + lease_time_;
    throw;
  }
}

void Cluster::lead(std::int64_t lease, Instant asked) {
  end_term("it is taking the lease");
  const bool unbroken = has_led_ && lease == held_ + 1;
  held_ = lease;
  has_led_ = true;
  draining_.clear();
  const auto term = std::make_shared<Term>(lease);
  *term->valid_until = asked + lease_time_;
  {
    // Reading a long list of jobs can take longer than the lease.
    const std::jthread keeper([&](const std::stop_token& done) {
      try {
        while (!AbortSignal(done).wait_for(lease_time_ / 4))
          if (const Instant now = Clock::now(); store_.renew(lease, lease_time_))
            *term->valid_until = now + lease_time_;
      } catch (const Error& error) {
        environment_.log.warning("{}", error.what());
      }
    });
    term->leader = std::make_shared<Leader>(
        environment_, store_.open(lease, [until = term->valid_until] { return Clock::now() < until->load(); }), &store_,
        unbroken);
  }
  environment_.log.info("leading, with lease {}", lease);
  environment_.auditor.record(name_, "server/lead", "ok", {{"lease", lease}});
  const std::scoped_lock lock(mutex_);
  term_ = term;
}

void Cluster::follow(const Lease& lease, const std::vector<ClusterMember>& members) {
  const auto leader = std::ranges::find(members, lease.holder, name_of);
  if (leader == members.end()) return end_term("no server leads");
  if (lease.holder == name_) return end_term("another server has started with its kit");
  if (const auto term = current(); term && term->lease == lease.number) return term->follower->drop_abandoned();
  end_term("the leader has changed");
  const proto::ServerRecord& record = leader->record;
  const auto term = std::make_shared<Term>(lease.number);
  term->follower = std::make_unique<Follower>(
      environment_.setup.kit,
      ServerAddress{
          record.name(), {record.hosts().begin(), record.hosts().end()}, static_cast<std::uint16_t>(record.port())},
      environment_.setup.config.connections.stall_timeout, environment_.setup.workspace / "spool");
  environment_.log.info("following {}, which has lease {}", lease.holder, lease.number);
  const std::scoped_lock lock(mutex_);
  term_ = term;
}

void Cluster::end_term(const std::string& why, LogLevel level) {
  std::unique_lock lock(mutex_);
  const std::shared_ptr<Term> term = std::exchange(term_, nullptr);
  const bool news = std::exchange(fault_, why) != why;
  lock.unlock();
  if (news || term) environment_.log.write(level, "not serving: " + why);
  if (!term) return;
  term->over.request_stop();
  if (term->leader) term->leader->scheduler.close();
}

void Cluster::hand_over() {
  const auto term = current();
  if (!term || !term->leader) return;
  end_term("it is handing the lease over");
  held_ = 0;
  store_.renew(term->lease, {});
}

void Cluster::drain(const std::vector<ClusterMember>& members) {
  Leader& leader = *current()->leader;
  std::set<std::string> asked;
  for (const ClusterMember& member : members)
    if (member.state == State::draining) asked.insert(name_of(member));
  if (asked.empty() && draining_.empty()) return;
  const std::set<std::string> running = leader.scheduler.running_jobs();
  const bool changed = std::exchange(draining_, asked) != asked;
  if (changed) draining_since_ = Clock::now();
  // Someone must stay, who has shown since that it is alive.
  const auto recently =
      std::min<Clock::duration>(lease_time_ / 4, Clock::now() - draining_since_ - lease_time_ / ticks_per_lease);
  const bool relieved = std::ranges::any_of(
      members, [&](const ClusterMember& one) { return one.state == State::serving && one.silent_for < recently; });
  if (std::exchange(relieved_, relieved) != relieved || changed)
    leader.drain_barrier.await(running, relieved && asked.contains(name_));
  if (!relieved || !leader.drain_barrier.reached(running)) return;
  for (const std::string& name : asked) store_.set_state(name, State::drained);
}

}  // namespace muster
