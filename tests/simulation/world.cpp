#include "simulation/world.hpp"

#include <list>

#include "core/job/job_traits.hpp"
#include "server/jobs/stored_rounds.hpp"
#include "simulation/components.hpp"
#include "simulation/simulated_site.hpp"
#include "simulation/sqlite_vfs.hpp"
#include "support/memory_message.hpp"

namespace muster::test {
namespace {

constexpr Duration site_timeout(300);
constexpr int max_turns = 50'000;

struct Plan {
  std::string yaml;
  /// Whether every site counts in every round, so that no mishap may change the model.
  bool repeatable = true;
};

Plan draw_plan(Chance& chance) {
  constexpr std::array controllers{"fedavg",
                                   "fedavg, result_window: 400ms",
                                   "fedavg, server_optimizer: {type: adam}",
                                   "cyclic",
                                   "fedavg, cohort: 2, quorum: 1, select: first_come",
                                   "sim.late",
                                   "fedbuff, buffer: 1",
                                   "fedbuff, buffer: 2, concurrency: 2, max_staleness: 1"};
  const std::size_t controller = chance.below(controllers.size());
  const std::size_t sites = 2 + chance.below(2);
  // The larger model lies in files, and the smaller in the database.
  const std::size_t values = chance.one_in(2) ? 4 : BlobFolder::largest_in_record / sizeof(float);
  const std::size_t kept = 1 + chance.below(2);
  const bool noised = chance.one_in(2);
  const bool sparse = values == 4 && chance.one_in(2);
  return {fmt::format(R"(name: simulated
sites: {{min: {}}}
model: {{type: zeros, values: {}}}
server:
  controllers: [{{type: {}, rounds: 4, max_failed_rounds: 1000, checkpoints: {{keep: {}}}}}]
  handlers: [{{type: sim.witness}}]
site:
  executors: [{{tasks: train, type: sim.train}}]
  task_result_filters: [{}]
{})",
                      sites, values, controllers.at(controller), kept, noised ? "{type: sim.noise}" : "",
                      sparse ? "compression: {results: {type: sparsify, keep: 0.5}}" : ""),
          controller < 4};
}

class World final : Timekeeper {
 public:
  World(const Plan& plan, Chance& chance, bool quiet)
      : chance_(chance),
        quiet_(quiet),
        stage_{witness_, quiet ? nullptr : &chance},
        catalog_(catalog_for(stage_)),
        job_(parse_job(plan.yaml, "/job", {})),
        disk_(chance) {
    add_traits(job_, catalog_);
    for (std::size_t site = 1; site <= job_.sites.min; ++site)
      sites_.emplace_back(fmt::format("site-{}", site), job_, catalog_, witness_, chance_);
  }

  Story run() {
    try {
      while (witness_.broken().empty() && !serve()) {
        ++story_.server_deaths;
        disk_.restart(chance_.one_in(2));
        for (std::size_t turns = chance_.below(40); turns > 0; --turns) turn();
      }
      look_back();
    } catch (const std::exception& error) {
      witness_.require(false, error.what());
    }
    story_.broken = witness_.broken();
    story_.trace = witness_.trace();
    return story_;
  }

 private:
  /// One server's memory.
  struct Server {
    explicit Server(World& world)
        : roster(
              "", {}, site_timeout, {}, [] {}, [&world] { return world.now_; }),
          broker("job", roster, std::filesystem::temp_directory_path(), {}, {}),
          signals(broker, roster) {}

    Roster roster;
    TaskBroker broker;
    RoundSignals signals;
  };

  bool unlucky(std::size_t one_in) { return !quiet_ && chance_.one_in(one_in); }

  std::unique_ptr<Store> open_store() {
    disk_.settle_folder("/server");
    return open_sqlite_store("/server/muster.db");
  }

  /// The life of one server. Returns whether the job has completed; if not, the server has died.
  bool serve() {
    if (!quiet_ && story_.server_deaths < 4 && !chance_.one_in(5)) disk_.die_after(chance_.below(90));
    try {
      const std::unique_ptr<Store> store = open_store();
      proto::JobRecord record;
      record.set_id("job");
      witness_.require(!submitted_ || !store->jobs().empty(), "a submitted job was lost");
      if (store->jobs().empty()) store->add_job(record, nullptr);
      submitted_ = true;
      if (is_final(store->jobs().front().state())) return true;
      run_rounds(*store);
      record.set_state(proto::JobRecord::COMPLETED);
      store->update_job(record);
      return true;
    } catch (const RoundCancelled&) {
      disk_.die();
    } catch (const Error& error) {
      witness_.require(disk_.dead(), fmt::format("the job failed: {}", error.what()));
    }
    server_.reset();
    return false;
  }

  void run_rounds(Store& store) {
    JobArchive archive(store, "/server", "job", disk_);
    witness_.server_started(archive);
    Server& server = server_.emplace(*this);
    StoredRounds::recall_sites(archive, server.broker, server.roster);
    for (const SimulatedSite& site : sites_) server.broker.invite(site.name);
    ComponentHost components({.job = job_.info("job"), .model = job_.model, .components = job_.server}, catalog_);
    StoredRounds rounds(archive, {}, {}, [&](const proto::RoundRecord& attempt) {
      story_.failed_attempts += attempt.ok() ? 0 : 1;
      witness_.recorded(attempt, *archive.latest());
    });
    rounds.run({components, job_, server.broker, server.roster, *this, server.signals, "server"}, [] { return true; });
  }

  /// Cuts the power everywhere once more, and looks at what is left.
  void look_back() {
    server_.reset();
    for (SimulatedSite& site : sites_) site.start(true);
    disk_.restart(true);
    const std::unique_ptr<Store> store = open_store();
    const JobArchive archive(*store, "/server", "job", disk_);
    witness_.server_started(archive);
    witness_.require(store->jobs().at(0).state() == proto::JobRecord::COMPLETED, "the job's end was lost");
    witness_.require(archive.latest().value().sequence() == 4, "the job completed early");
    story_.model_digest = archive.snapshot().files.at("model.safetensors").sha256;
  }

  Instant now() const override { return now_; }

  void wait_until(Instant deadline) override {
    do {
      turn();
      if (!witness_.broken().empty() || (story_.server_deaths < 4 && unlucky(300))) throw RoundCancelled();
    } while (now_ < deadline && !server_->broker.await_news({}, {}));
  }

  void turn() {
    witness_.require(++turns_ < max_turns, "the job never ends");
    now_ += Duration(1 + chance_.below(10));
    if (server_) server_->roster.sweep();
    if (server_ && !strays_.empty() && chance_.one_in(6)) {
      const auto stray = std::next(strays_.begin(), static_cast<std::ptrdiff_t>(chance_.below(strays_.size())));
      deliver(*stray);
      strays_.erase(stray);
    }
    SimulatedSite& site = *std::next(sites_.begin(), static_cast<std::ptrdiff_t>(chance_.below(sites_.size())));
    if (now_ < site.away_until) return;
    if (server_) send_heartbeat(server_->roster, site.name);
    if (site.task)
      work(site);
    else if (server_ && site.unsent)
      send(site);
    else if (server_)
      fetch(site);
    if (story_.site_deaths < 6 && unlucky(100)) site.disk.die();
    if (site.disk.dead()) restart(site);
  }

  void work(SimulatedSite& site) {
    if (story_.site_deaths < 6 && !site.disk.doomed() && unlucky(4)) site.disk.die_after(chance_.below(24));
    site.work();
  }

  void restart(SimulatedSite& site) {
    ++story_.site_deaths;
    site.start(chance_.one_in(2));
    site.away_until = now_ + Duration(chance_.one_in(4) ? chance_.below(600) : 0);
  }

  void fetch(SimulatedSite& site) {
    Fetched fetched = fetch_from(server_->broker, site.name);
    if (!fetched.reply.has_task() || unlucky(8)) return;
    site.origin = {witness_.server_start(), fetched.reply.task().round(), fetched.reply.task().attempt()};
    site.task = std::move(fetched);
    site.away_until = now_ + Duration(chance_.below(unlucky(10) ? 600 : 40));
  }

  /// The request may be lost or held up, and so may the verdict.
  void send(SimulatedSite& site) {
    if (unlucky(4)) strays_.push_back(*site.unsent);
    if (unlucky(8)) return;
    deliver(*site.unsent);
    if (!unlucky(8)) site.unsent.reset();
  }

  void deliver(const Packet& packet) {
    if (deliver_to(server_->broker, packet.answer))
      witness_.received(packet.origin);
    else
      ++story_.refused_results;
  }

  Chance& chance_;
  const bool quiet_;
  Witness witness_;
  Stage stage_;
  Catalog& catalog_;
  JobSpec job_;
  Story story_;
  Instant now_ = Instant() + std::chrono::hours(1);
  int turns_ = 0;
  bool submitted_ = false;

  FragileDisk disk_;
  const SqliteOnDisk sqlite_{disk_};
  std::optional<Server> server_;
  std::list<SimulatedSite> sites_;
  /// Copies of requests that are still on their way.
  std::list<Packet> strays_;
};

/// The model of a run in which nothing goes wrong.
const std::string& quiet_model(const Plan& plan) {
  static std::map<std::string, std::string> by_job;
  if (!by_job.contains(plan.yaml)) {
    Chance chance(0);
    const Story story = World(plan, chance, true).run();
    if (!story.broken.empty()) throw Error("even with no mishap, " + story.broken);
    by_job[plan.yaml] = story.model_digest;
  }
  return by_job.at(plan.yaml);
}

}  // namespace

Story run_world(std::uint64_t seed) {
  Chance chance(seed);
  const Plan plan = draw_plan(chance);
  Story story = World(plan, chance, false).run();
  if (story.broken.empty() && plan.repeatable && story.model_digest != quiet_model(plan))
    story.broken = "the model differs from that of a quiet run";
  return story;
}

}  // namespace muster::test
