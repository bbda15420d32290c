#include "controllers.hpp"
#include "evaluation.hpp"

namespace muster::controllers {
namespace {

class FedAvg final : public Controller {
 public:
  explicit FedAvg(Options& options)
      : rounds_(options.required<int>("rounds", "how many rounds to train for", at_least(1))),
        aggregator_(options.component<Aggregator>("aggregator", "average", "how results become the next model")),
        evaluation_(options),
        max_failed_rounds_(
            options.get("max_failed_rounds", 3, "failed attempts in a row that fail the job", at_least(1))) {}

  int rounds() const override { return rounds_; }
  int max_failed_rounds() const override { return max_failed_rounds_; }
  std::vector<std::string> tasks() const override { return evaluation_.with_task({"train"}); }

  void run_round(Round& round) override {
    train(round);
    evaluation_.run(round);
  }

 private:
  void train(Round& round) {
    Acceptance accept = model_update();
    accept.finite = !aggregator_->accepts_non_finite();
    const Outcome outcome = round.broadcast({.name = "train", .data = round.model(), .accept = accept});
    outcome.require_ok();
    round.aggregate(*aggregator_, outcome.results);
    round.record("train", pool_metrics(outcome.results));
  }

  int rounds_;
  std::shared_ptr<Aggregator> aggregator_;
  Evaluation evaluation_;
  int max_failed_rounds_;
};

}  // namespace

void add_fedavg(Registry& registry) {
  registry.add<FedAvg>("fedavg", "Every site trains the model, and their results are aggregated.");
}

}  // namespace muster::controllers
