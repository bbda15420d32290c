// The real task board, dispatch and store, under a fake clock and a network that drops, repeats, delays and reorders.
// A seed replays a failure.

#include <random>

#include "broker/task_board.hpp"
#include "rounds/dispatch.hpp"
#include "store/store.hpp"
#include "support/check.hpp"

namespace muster::test {
namespace {

using namespace std::chrono_literals;

constexpr int rounds = 4;

/// A task on its way to a site, or with `work` set a result on its way back.
struct Packet {
  std::string site;
  std::uint64_t assignment;
  int round;
  std::int64_t work = 0;
};

class World final : public Offers {
 public:
  explicit World(unsigned seed) : random_(seed) {
    for (std::size_t site = 1 + (random_() % 5); site > 0; --site) sites_.push_back("site-" + std::to_string(site));
    options_ = {.sites = sites_, .min_responses = 1 + (random_() % sites_.size()), .grace = Duration(random_() % 50)};
    if (chance(30)) options_.first_come = options_.min_responses;
    if (chance(30)) options_.join_window = 150ms;
    if (chance(50)) options_.timeout = 300ms;
    job_.set_id("j");
    const proto::Checkpoint start;
    store_->add_job(job_, &start);
  }

  /// Returns the first invariant that broke, or how the job ended.
  std::string run() {
    for (int step = 0; step < 20'000 && !is_final(job_.state()) && broken_.empty(); ++step) turn();
    if (!is_final(job_.state())) require(false, "the job never ended");
    const auto ended = job_.state();
    for (int step = 0; step < 50; ++step) turn();
    require(store_->jobs().at(0).state() == ended, "a final state changed");
    require(committed() == reported_, "a round was committed after the end, or lost");
    require(ended != proto::JobRecord::COMPLETED || reported_ == rounds, "the job completed early");
    return broken_.empty() ? proto::JobRecord::State_Name(ended) : broken_;
  }

 private:
  bool chance(unsigned percent) { return random_() % 100 < percent; }
  void require(bool holds, const char* otherwise) {
    if (!holds && broken_.empty()) broken_ = otherwise;
  }
  int committed() { return static_cast<int>(store_->checkpoints("j").back().sequence()); }

  void turn() {
    now_ += Duration(random_() % 5);
    if (random_() % 150 == 0) restart();
    if (random_() % 3000 == 0) end(proto::JobRecord::ABORTED);
    if (!task_) open_round();
    if (const Assignment* fetched = chance(40) ? board_.fetch(sites_[random_() % sites_.size()]) : nullptr)
      network_.push_back({fetched->site, fetched->id, fetched->task->info.round});
    if (!network_.empty() && chance(70)) deliver();
    task_->advance(now_);
    if (task_->ended()) close_round();
  }

  void restart() {
    task_.reset();
    offered_.clear();
    board_ = TaskBoard(++boots_ << 32U);
  }

  void open_round() {
    round_ = committed() + 1;
    require(round_ == reported_ + 1, "a committed round was lost");
    task_ = Dispatch::broadcast({*this, "the task", {}, now_}, options_);
  }

  void deliver() {
    std::swap(network_[random_() % network_.size()], network_.back());
    const Packet packet = network_.back();
    if (!chance(15)) network_.pop_back();
    if (chance(15)) return;
    if (packet.work == 0) return network_.push_back({packet.site, packet.assignment, packet.round, ++works_});
    proto::Result result;
    result.set_assignment(packet.assignment);
    result.set_site(packet.site);
    result.add_contributors(packet.site);
    result.set_round(packet.round);
    if (!board_.objection(packet.site, result).kind.empty()) return;
    board_.answer(packet.assignment);
    require(answered_.insert(packet.assignment).second, "an assignment was answered twice");
    task_->take({.site = packet.site,
                 .status = chance(3) ? Status::execution_exception : Status::ok,
                 .payload = {.samples = packet.work, .meta = {{"round", packet.round}}}});
  }

  void close_round() {
    const Outcome outcome = task_->outcome();
    task_.reset();
    require(board_.open().empty(), "an ended task left an offer open");
    if (!outcome.ok()) {
      if (++failures_ == 3) end(proto::JobRecord::FAILED);
      return;
    }
    std::set<std::string> contributors;
    for (const Result& result : outcome.results) {
      require(contributors.insert(result.site).second && counted_.insert(result.payload.samples).second,
              "a result counted twice");
      require(get<std::int64_t>(result.payload.meta, "round") == round_, "a stale result counted");
    }
    require(contributors.size() >= options_.min_responses &&
                contributors.size() <= options_.first_come.value_or(sites_.size()),
            "the quorum or the cohort was wrong");
    proto::Checkpoint checkpoint;
    checkpoint.set_sequence(round_);
    if (!store_takes([&] { store_->commit("j", checkpoint, nullptr, {}); })) return;
    ++reported_;
    failures_ = 0;
    if (round_ == rounds) end(proto::JobRecord::COMPLETED);
  }

  /// The world goes on trying after the job has ended, and only the store stands in its way.
  bool store_takes(const std::function<void()>& write) {
    try {
      write();
      require(!is_final(job_.state()), "the store took a write to a job that had ended");
      return true;
    } catch (const Error&) {
      require(is_final(job_.state()), "the store refused a good write");
      return false;
    }
  }

  void end(proto::JobRecord::State state) {
    proto::JobRecord ended = job_;
    ended.set_state(state);
    if (store_takes([&] { store_->update_job(ended); })) job_ = ended;
  }

  void post(const std::string& site, const std::shared_ptr<std::size_t>& places) {
    offered_[site] = board_.post({.site = site,
                                  .agent = site,
                                  .task = std::make_shared<PostedTask>(PostedTask{.info = {.round = round_}}),
                                  .places = places});
  }
  void offer(const std::string& site, const Payload& /*data*/) override { post(site, nullptr); }
  void offer_to_first(Names sites, const Payload& /*data*/, std::size_t places) override {
    const auto left = std::make_shared<std::size_t>(places);
    for (const std::string& site : sites) post(site, left);
  }
  void withdraw(const std::string& site) override { board_.withdraw(offered_.at(site)); }
  bool withdraw_unless_fetched(const std::string& site) override {
    return is_open(site) && !board_.find(offered_.at(site))->fetched && !board_.withdraw(offered_.at(site));
  }
  bool is_open(const std::string& site) override { return board_.find(offered_.at(site)) != nullptr; }
  bool lost(const std::string& /*site*/) override { return chance(5); }

  std::mt19937 random_;
  Names sites_;
  BroadcastOptions options_;
  Instant now_;
  std::vector<Packet> network_;
  std::int64_t works_ = 0;
  std::unique_ptr<Store> store_ = open_sqlite_store(":memory:");
  proto::JobRecord job_;
  int failures_ = 0;

  // What a restart loses.
  std::uint64_t boots_ = 1;
  TaskBoard board_{boots_ << 32U};
  std::map<std::string, std::uint64_t> offered_;
  std::unique_ptr<Dispatch> task_;
  int round_ = 0;

  // What the checks remember.
  std::set<std::uint64_t> answered_;
  std::set<std::int64_t> counted_;
  int reported_ = 0;
  std::string broken_;
};

}  // namespace

TEST_CASE("in 2,000 worlds a result counts at most once, no round is lost, a final state stays, and the job ends") {
  std::set<std::string> endings;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    const std::string ending = World(seed).run();
    REQUIRE_MESSAGE((ending == "COMPLETED" || ending == "FAILED" || ending == "ABORTED"), "seed ", seed, ": ", ending);
    endings.insert(ending);
  }
  CHECK(endings.size() == 3);
}

}  // namespace muster::test
