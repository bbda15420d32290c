#pragma once

#include "server/cluster/follower.hpp"
#include "server/cluster/leader.hpp"

namespace muster {

/// A server's place in a cluster. It leads while it holds the lease and follows while another does. In between, and
/// while the database is out of reach, it turns requests away.
class Cluster final : public Service {
 public:
  /// Throws InputError if the database or the folder is the wrong one.
  explicit Cluster(ServerEnvironment& environment);
  /// Hands the lease over.
  ~Cluster() override;

  std::size_t screen(const Identity& peer, const std::string& route) override;
  Outgoing answer(Request& request) override;

  /// Null unless this server leads.
  std::shared_ptr<Leader> leader() const;
  /// Why it cannot serve. Empty if it can.
  std::string fault() const;

 private:
  /// This server's part under one lease.
  struct Term {
    std::int64_t lease = 0;
    std::shared_ptr<Leader> leader;
    std::unique_ptr<Follower> follower;
    std::stop_source over;
    /// By this machine's clock, which runs on while the process is frozen.
    std::shared_ptr<std::atomic<Instant>> valid_until = std::make_shared<std::atomic<Instant>>(Instant::max());

    bool valid() const {
      return !over.stop_requested() && Clock::now() < valid_until->load() && !(leader && leader->store->lost());
    }
    Service& service() const { return leader ? static_cast<Service&>(leader->router) : *follower; }
  };

  std::shared_ptr<Term> current() const;
  template <class Call>
  auto within_term(const Call& call);
  [[noreturn]] void turn_away() const;

  // For the cluster's thread alone.
  void work(const std::stop_token& stop);
  void step();
  void contend(bool starting, Instant began, const std::vector<ClusterMember>& members);
  void lead(std::int64_t lease, Instant asked);
  void follow(const Lease& lease, const std::vector<ClusterMember>& members);
  void end_term(const std::string& why, LogLevel level = LogLevel::info);
  void hand_over();
  void drain(const std::vector<ClusterMember>& members);

  ServerEnvironment& environment_;
  const std::string name_;
  const Duration lease_time_;
  ClusterStore store_;
  bool enrolled_ = false;
  /// The number of the last lease that this server held.
  std::int64_t held_ = 0;
  bool has_led_ = false;
  Instant contend_from_;
  std::set<std::string> draining_;
  Instant draining_since_;
  bool relieved_ = false;

  mutable std::mutex mutex_;
  std::shared_ptr<Term> term_;
  std::string fault_ = "it is starting";
  std::jthread thread_;
};

}  // namespace muster
