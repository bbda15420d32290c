// The roster's part in edges: who lies below whom, and what passes up and down.

#include "broker/roster.hpp"

namespace muster {

bool Roster::knows(const Identity& holder) const {
  const auto known = identity_of(holder.name);
  return known && known->issued == holder.issued && known->expires == holder.expires &&
         known->outlives == holder.outlives;
}

std::optional<Identity> Roster::identity_of(const std::string& agent) const {
  const std::scoped_lock lock(mutex_);
  const auto found = agents_.find(agent);
  return found == agents_.end() || found->second.identity.name.empty() ? std::nullopt
                                                                       : std::optional(found->second.identity);
}

void Roster::introduce(const Identity& holder, const std::string& certificate) {
  place(holder.name, holder.via);
  const std::scoped_lock lock(mutex_);
  Agent& known = agents_[holder.name];
  known.identity = holder;
  known.certificate = certificate;
  ++changes_;
}

void Roster::place(const std::string& agent, const std::string& via) {
  const std::scoped_lock lock(mutex_);
  if (via.empty())
    via_.erase(agent);
  else if (std::exchange(via_[agent], via) != via)
    announce_jobs(agent);
}

std::vector<std::string> Roster::path_to(const std::string& agent) const {
  std::vector<std::string> edges;
  // Certificates of different times could make a circle.
  for (auto up = via_.find(agent); up != via_.end() && up->second != own_ && edges.size() <= via_.size();
       up = via_.find(up->second))
    edges.push_back(up->second);
  return edges;
}

std::string Roster::carrier(const std::string& agent) const {
  const std::vector<std::string> edges = path_to(agent);
  return edges.empty() ? "" : edges.back();
}

std::string Roster::carrier_of(const std::string& agent) const {
  const std::scoped_lock lock(mutex_);
  return carrier(agent);
}

std::string Roster::participant_of(const std::string& site) const {
  const std::scoped_lock lock(mutex_);
  const std::vector<std::string> edges = path_to(agent_of(site));
  return edges.empty() ? site : edges.front();
}

std::vector<std::string> Roster::carried_by(const std::string& edge) const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> below;
  for (const auto& [name, via] : via_)
    if (carrier(name) == edge) below.push_back(name);
  return below;
}

void Roster::hear_of(const proto::Presence& presence) {
  std::unique_lock lock(mutex_);
  Agent& known = agents_[presence.name()];
  const bool arrived = presence.online() && !known.online;
  const bool decided = note_state(presence.name(), presence.version(), presence.machine(), presence.max_jobs());
  known.other_protocol = presence.other_protocol();
  set_online(presence.name(), known, presence.online(), presence.online() ? "is connected" : "is lost, says its edge");
  lock.unlock();
  if (arrived || decided) on_arrival_();
}

void Roster::has_heard_all_below(const std::string& edge) {
  const std::scoped_lock lock(mutex_);
  agents_[edge].heard_all_below = true;
}

void Roster::announce_jobs(const std::string& agent) {
  const std::string edge = carrier(agent);
  const auto listener = agents_.find(edge.empty() ? agent : edge);
  if (listener == agents_.end()) return;
  listener->second.orders = ++next_message_;
  listener->second.news.notify_all();
}

void Roster::renew_orders() {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, agent] : agents_)
    if (agent.identity.role == Role::edge) announce_jobs(name);
}

proto::Orders Roster::orders_for(const std::string& edge) const {
  proto::Orders orders;
  orders.set_version(agents_.at(edge).orders);
  for (const auto& [name, via] : via_) {
    if (carrier(name) != edge) continue;
    if (asking_first_.contains(name) && orders.offers().empty())
      orders.mutable_offers()->Assign(offers_.begin(), offers_.end());
    auto& entry = *orders.add_agents();
    entry.set_name(name);
    entry.set_via(via);
    if (const auto found = agents_.find(name); found != agents_.end())
      entry.mutable_jobs()->Assign(found->second.jobs.begin(), found->second.jobs.end());
  }
  return orders;
}

void Roster::follow(const proto::Orders& orders) {
  for (const auto& entry : orders.agents()) place(entry.name(), entry.via());
  offer({orders.offers().begin(), orders.offers().end()});
  const std::scoped_lock lock(mutex_);
  for (const auto& entry : orders.agents()) {
    std::vector<std::string>& jobs = agents_[entry.name()].jobs;
    if (std::ranges::equal(jobs, entry.jobs())) continue;
    jobs.assign(entry.jobs().begin(), entry.jobs().end());
    announce_jobs(entry.name());
  }
}

void Roster::pass_down(const proto::SideMessage& message) {
  const std::scoped_lock lock(mutex_);
  // Its id stays, so that an answer finds its question.
  deliver(message.to(), message);
}

std::vector<proto::Presence> Roster::presence() const {
  const std::scoped_lock lock(mutex_);
  std::vector<proto::Presence> all;
  for (const auto& [name, agent] : agents_) {
    if (!agent.heard) continue;
    proto::Presence& one = all.emplace_back();
    one.set_name(name);
    one.set_certificate(agent.certificate);
    one.set_online(agent.online);
    *one.mutable_machine() = agent.machine;
    one.set_max_jobs(agent.max_jobs);
    one.set_version(agent.version);
    one.set_other_protocol(other_protocol_of(agent));
  }
  return all;
}

}  // namespace muster
