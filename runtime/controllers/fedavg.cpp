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
        rules_(options),
        policy_(RoundPolicy::read(options)) {}

  int rounds() const override { return rounds_; }
  RoundPolicy policy() const override { return policy_; }
  std::vector<std::string> tasks() const override { return evaluation_.with_task({"train"}); }

  void run_round(Round& round) override {
    train(round);
    evaluation_.run(round, [&](Task task) { return rules_.ask_all(round, std::move(task)); });
  }

 private:
  void train(Round& round) {
    Acceptance accept = model_update();
    accept.finite = !aggregator_->accepts_non_finite();
    const Outcome outcome = rules_.ask_cohort(round, {.name = "train", .data = round.model(), .accept = accept});

    round.aggregate(*aggregator_, outcome.results);
    round.record("train", pool_metrics(outcome.results));
  }

  int rounds_;
  std::shared_ptr<Aggregator> aggregator_;
  Evaluation evaluation_;
  RoundRules rules_;
  RoundPolicy policy_;
};

}  // namespace

void add_fedavg(Registry& registry) {
  registry.add<FedAvg>("fedavg", "A cohort of sites trains the model, and their results are aggregated.");
}

}  // namespace muster::controllers
