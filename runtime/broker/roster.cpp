#include "broker/roster.hpp"

#include "core/base/digest.hpp"
#include "core/job/option_value.hpp"
#include "wire/http.hpp"
#include "wire/routes.hpp"

namespace muster {
namespace {

constexpr std::size_t max_mail = 1000;
constexpr std::size_t max_edge_mail = 50'000;

/// A party that is refused keeps trying. One that has been silent for this long is lost like any other.
constexpr Duration still_trying = std::chrono::minutes(10);

}  // namespace

std::string describe_protocol(unsigned version) {
  return version < protocol_version ? "needs an upgrade" : "is newer than its server, which needs an upgrade";
}

Roster::Roster(std::string own, Delegations delegations, Duration timeout, Log log, std::function<void()> on_arrival,
               ReadClock now)
    : own_(std::move(own)),
      delegations_(std::move(delegations)),
      timeout_(timeout),
      now_(std::move(now)),
      log_(std::move(log)),
      on_arrival_(std::move(on_arrival)),
      next_message_(random_id()) {
  for (const auto& [agent, sites] : delegations_)
    for (const std::string& site : sites) agent_of_.emplace(site, agent);
}

std::string Roster::agent_of(const std::string& site) const {
  const auto found = agent_of_.find(site);
  return found == agent_of_.end() ? site : found->second;
}

std::vector<std::string> Roster::sites_of(const std::string& agent) const {
  const auto found = delegations_.find(agent);
  return found == delegations_.end() ? std::vector{agent} : found->second;
}

void Roster::set_online(const std::string& name, Agent& agent, bool online, std::string_view how) {
  if (std::exchange(agent.online, online) == online) return;
  ++changes_;
  log_.info("{} {}", name, how);
  if (online || agent.identity.role != Role::edge) return;
  agent.heard_all_below = false;
  for (auto& [below, other] : agents_)
    if (std::ranges::count(path_to(below), name) > 0) other.online = false;
}

bool Roster::note_state(const std::string& name, const std::string& version, const proto::Machine& machine,
                        std::size_t max_jobs) {
  Agent& agent = agents_[name];
  agent.version = version.substr(0, 32);
  agent.max_jobs = max_jobs;
  agent.other_protocol = 0;
  agent.heard = now_();
  return machine.ByteSizeLong() < 16'000 + (machine.asks_first() ? 1000 * max_offers : 0) &&
         note_decisions(name, std::exchange(agent.machine, machine), machine);
}

proto::HeartbeatReply Roster::heartbeat(const Identity& agent, const proto::Heartbeat& beat, const std::string& server,
                                        const std::stop_token& stop, const std::function<bool()>& has_other_news) {
  std::unique_lock lock(mutex_);
  Agent& known = agents_[agent.name];
  if (beat.instance() != known.instance) {
    if (known.online && beat.instance() == known.superseded)
      throw Refusal(
          HttpStatus::conflict,
          fmt::format("another agent has connected with the kit of {}, and takes its jobs until it stops", agent.name));
    known.superseded = std::exchange(known.instance, beat.instance());
    known.news.notify_all();
  }
  known.server = server;
  const bool arrived = !known.online;
  const bool is_edge = agent.role == Role::edge;
  if (beat.first()) known.orders = ++next_message_;
  const bool decided = note_state(agent.name, beat.version(), beat.machine(), beat.max_jobs());
  set_online(agent.name, known, !beat.last(), beat.last() ? "has stopped" : "is connected");
  // Mail is sent from the front, and an edge's has one id for all whom a question is put to.
  for (const std::uint64_t id : beat.received())
    if (!known.mail.empty() && known.mail.front().id() == id) known.mail.pop_front();
  if (beat.last()) return {};
  if (arrived || decided) {
    lock.unlock();
    on_arrival_();
    lock.lock();
  }
  // A resumed job can leave a site with more than it runs at once. All sites have their jobs in one order and take the
  // first, so that two jobs never each hold a site that the other waits for.
  const auto due = [&] { return std::span(known.jobs).first(std::min(known.jobs.size(), known.max_jobs)); };
  known.news.wait_for(lock, stop, std::min(timeout_ / 3, hold_for(beat.hold_ms())), [&] {
    return beat.first() || !known.online || beat.instance() != known.instance || !known.mail.empty() ||
           !std::ranges::equal(due(), beat.jobs()) || (is_edge && beat.orders() != known.orders) ||
           !same_messages(offers_for(agent.name), beat.offers()) || (has_other_news && has_other_news());
  });
  if (beat.instance() != known.instance) return {};
  proto::HeartbeatReply reply;
  for (const std::string& job : due()) reply.add_jobs(job);
  for (proto::Offer& offer : offers_for(agent.name)) *reply.add_offers() = std::move(offer);
  if (is_edge && beat.orders() != known.orders) *reply.mutable_orders() = orders_for(agent.name);
  reply.set_wants_presence(is_edge && !known.heard_all_below);
  std::size_t bytes = 0;
  for (auto message = known.mail.begin(); message != known.mail.end() && bytes < max_metadata_bytes; ++message)
    bytes += (*reply.add_messages() = *message).ByteSizeLong();
  return reply;
}

void Roster::wake_heartbeats() {
  const std::scoped_lock lock(mutex_);
  for (auto& [name, agent] : agents_) agent.news.notify_all();
}

void Roster::sweep() {
  const std::scoped_lock lock(mutex_);
  for (auto& [name, agent] : agents_)
    if (agent.online && now_() - *agent.heard > timeout_)
      set_online(name, agent, false, "is lost: no heartbeat for " + format_duration(timeout_));
}

void Roster::expel(const std::string& agent, std::string_view how) {
  const std::scoped_lock lock(mutex_);
  const auto found = agents_.find(agent);
  if (found == agents_.end()) return;
  set_online(agent, found->second, false, how);
  found->second.news.notify_all();
}

bool Roster::lost(const std::string& site) const {
  const std::scoped_lock lock(mutex_);
  const auto found = agents_.find(agent_of(site));
  return found != agents_.end() && found->second.heard ? !found->second.online : now_() - started_ > timeout_;
}

void Roster::refuse_protocol(const std::string& agent, unsigned version) {
  const std::scoped_lock lock(mutex_);
  Agent& known = agents_[agent];
  set_online(agent, known, false, "is refused");
  known.heard = now_();
  if (std::exchange(known.other_protocol, version) == version) return;
  ++changes_;
  log_.warning("{} {}: it speaks protocol version {}, and this Muster version {}", agent, describe_protocol(version),
               version, protocol_version);
}

unsigned Roster::other_protocol_of(const Agent& agent) const {
  return agent.heard && now_() - *agent.heard < still_trying ? agent.other_protocol : 0;
}

std::vector<std::string> Roster::with_other_protocol() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> names;
  for (const auto& [name, agent] : agents_)
    if (other_protocol_of(agent) != 0) names.push_back(name);
  return names;
}

std::string Roster::version_conflict(const std::string& site) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> parties = path_to(agent_of(site));
  parties.push_back(agent_of(site));
  for (const std::string& name : parties)
    if (const auto found = agents_.find(name); found != agents_.end())
      if (const unsigned version = other_protocol_of(found->second); version != 0)
        return fmt::format("{} {}", name, describe_protocol(version));
  return "";
}

double Roster::load(const std::string& site) const {
  const std::scoped_lock lock(mutex_);
  const auto found = agents_.find(agent_of(site));
  if (found == agents_.end() || !found->second.online) return 0;
  double highest = found->second.machine.load();
  for (const std::string& edge : path_to(found->first))
    if (agents_.contains(edge)) highest = std::max(highest, agents_.at(edge).machine.load());
  return highest;
}

std::vector<SiteStatus> Roster::sites() const {
  const std::scoped_lock lock(mutex_);
  std::vector<SiteStatus> sites;
  for (const auto& [name, agent] : agents_)
    for (const std::string& site : sites_of(name))
      sites.push_back({site, agent.identity.org, agent.version, agent.online,
                       std::chrono::duration_cast<Duration>(now_() - agent.heard.value_or(started_)), agent.jobs,
                       agent.machine, agent.identity.role == Role::edge, via_.contains(name) ? via_.at(name) : "",
                       agent.server, other_protocol_of(agent)});
  return sites;
}

void Roster::remember(const std::string& name, Role role) {
  const std::scoped_lock lock(mutex_);
  remembered_[name] = role;
}

std::vector<std::string> Roster::ever_seen(Role role) const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Role> all = remembered_;
  for (const auto& [name, agent] : agents_)
    if (!agent.identity.name.empty()) all[name] = agent.identity.role;
  for (const auto& [name, sites] : delegations_) all[name] = Role::site;
  std::vector<std::string> names;
  for (const auto& [name, own] : all)
    if (own == role) std::ranges::move(sites_of(name), std::back_inserter(names));
  std::ranges::sort(names);
  return names;
}

std::map<std::string, bool> Roster::available() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, bool> available;
  for (const auto& [name, agent] : agents_)
    if (agent.online && agent.identity.role != Role::edge) available.emplace(name, agent.jobs.size() < agent.max_jobs);
  return available;
}

std::map<std::string, Roster::Places> Roster::places() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, Places> places;
  for (const auto& [name, agent] : agents_) {
    const std::size_t most = std::max<std::size_t>(agent.max_jobs, agent.online ? 0 : 1);
    if (agent.identity.role != Role::edge) places[name] = {agent.online, most - std::min(most, agent.jobs.size())};
  }
  return places;
}

std::map<std::string, std::string> Roster::troubles() const {
  const std::scoped_lock lock(mutex_);
  std::map<std::string, std::string> troubles;
  for (const auto& [name, agent] : agents_)
    if (agent.online && !agent.machine.trouble().empty()) troubles[name] = agent.machine.trouble();
  return troubles;
}

void Roster::set_disabled(const std::string& name, bool disabled) {
  const std::scoped_lock lock(mutex_);
  if (disabled)
    disabled_.insert(name);
  else
    disabled_.erase(name);
  ++changes_;
}

bool Roster::disabled(const std::string& site) const {
  const std::scoped_lock lock(mutex_);
  const auto listed = [this](const std::string& name) { return disabled_.contains(name); };
  return !disabled_.empty() && (listed(agent_of(site)) || std::ranges::any_of(path_to(agent_of(site)), listed));
}

void Roster::assign(const std::string& agent, const std::string& job) {
  const std::scoped_lock lock(mutex_);
  Agent& known = agents_[agent];
  if (std::ranges::find(known.jobs, job) == known.jobs.end()) known.jobs.push_back(job);
  announce_jobs(agent);
}

bool Roster::assigned(const std::string& agent, const std::string& job) const {
  const std::scoped_lock lock(mutex_);
  const auto found = agents_.find(agent);
  return found != agents_.end() && std::ranges::find(found->second.jobs, job) != found->second.jobs.end();
}

void Roster::drop_job(const std::string& agent, const std::string& job) {
  if (std::erase(agents_[agent].jobs, job) > 0) announce_jobs(agent);
}

void Roster::release(const std::string& agent, const std::string& job) {
  const std::scoped_lock lock(mutex_);
  drop_job(agent, job);
}

void Roster::release(const std::string& job) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, agent] : agents_) drop_job(name, job);
}

void Roster::deliver(const std::string& agent, proto::SideMessage message) {
  const std::string edge = carrier(agent);
  message.set_to(agent);
  Agent& listener = agents_[edge.empty() ? agent : edge];
  if (listener.mail.size() == (edge.empty() ? max_mail : max_edge_mail)) listener.mail.pop_front();
  listener.mail.push_back(std::move(message));
  listener.news.notify_all();
}

void Roster::post(const std::string& agent, proto::SideMessage message) {
  const std::scoped_lock lock(mutex_);
  message.set_id(next_message_++);
  deliver(agent, std::move(message));
}

std::map<std::string, proto::Report::Answer> Roster::ask(proto::SideMessage message, Duration timeout,
                                                         const std::stop_token& stop) {
  if (const std::size_t size = message.ByteSizeLong(); size > max_metadata_bytes)
    throw Error(fmt::format("a side message has {} bytes; the limit is {}", size, max_metadata_bytes));
  std::unique_lock lock(mutex_);
  message.set_id(next_message_++);
  Question& question = questions_[message.id()];
  for (auto& [name, agent] : agents_) {
    if (!agent.online || std::ranges::find(agent.jobs, message.job()) == agent.jobs.end()) continue;
    question.awaited.insert(name);
    deliver(name, message);
  }
  answered_.wait_for(lock, stop, timeout, [&] { return question.awaited.empty(); });
  for (const std::string& silent : question.awaited)
    std::erase_if(agents_[silent].mail, [&](const auto& mail) { return mail.id() == message.id(); });
  return std::move(questions_.extract(message.id()).mapped().answers);
}

void Roster::take_answers(const std::string& agent, const proto::Report& report) {
  const std::scoped_lock lock(mutex_);
  for (const auto& answer : report.answers()) {
    const auto question = questions_.find(answer.message());
    if (question == questions_.end() || agent_of(answer.site()) != agent) continue;
    question->second.answers[answer.site()] = answer;
    question->second.awaited.erase(agent);
  }
  answered_.notify_all();
}

}  // namespace muster
