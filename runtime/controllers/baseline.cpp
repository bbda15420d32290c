#include "baseline.hpp"

#include <fmt/format.h>

#include <muster/update.hpp>

#include "controllers.hpp"

namespace muster::controllers {
namespace {

std::string first_model_key(const Context& context) { return fmt::format("first model {}", context.task().controller); }

class Baseline final : public Executor {
 public:
  explicit Baseline(Options& options) {
    options.optional<std::string>("dataset", "the dataset of the executor that it stands beside");
  }

  std::optional<ReleaseKind> releases(const std::string& task) const override {
    return task == baseline_model_task ? ReleaseKind::own_model : ReleaseKind::evaluation;
  }
  std::string discloses(const std::string& /*task*/) const override {
    return "That is of a model which the site trains on its rows alone.";
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    if (context.controller() == nullptr || context.task().round > context.controller()->rounds())
      throw Error("the job has no such round to compare a site's own model with");
    const bool travels = task == baseline_model_task;
    Payload own = travels && last_ && trained_for_ == place_of(context) ? *std::exchange(last_, std::nullopt)
                                                                        : train(data, context, abort);
    if (travels) return own;
    if (own.samples == 0) throw TaskDeclined("it has no rows to train on");
    data.tensors = own.tensors;
    last_ = std::move(own);
    trained_for_ = place_of(context);
    TaskInfo scoring = context.task();
    scoring.name = "evaluate";
    return context.run_locally(scoring, data, abort);
  }

 private:
  static std::pair<int, int> place_of(const Context& context) {
    return {context.task().controller, context.task().round};
  }

  /// As many rounds as the job has had, each from the last one's model.
  static Payload train(Payload model, Context& context, const AbortSignal& abort) {
    for (const char* key : {"split", "threshold"}) model.meta.erase(key);
    TaskInfo round{"train", context.task().controller, 1, context.controller()->rounds(), 0, 1};
    std::int64_t samples = 0;
    for (; round.round <= context.task().round && !abort.triggered(); ++round.round) {
      const Payload result = context.run_locally(round, model, abort);
      samples = result.samples;
      if (samples > 0) model.tensors = apply_update(model, result).tensors;
      context.report_progress(static_cast<double>(round.round) / context.task().round);
    }
    return {.tensors = std::move(model.tensors), .samples = samples};
  }

  /// Kept from the task that scores it for the one that asks for it.
  std::optional<Payload> last_;
  std::pair<int, int> trained_for_;
};

}  // namespace

std::vector<HelperTask> baseline_helper() { return {{.name = "baseline*", .beside = "train", .type = "baseline"}}; }

void keep_first_model(Round& round) {
  Context& context = round.context();
  if (round.number() == 1) context.save_state(first_model_key(context), round.model());
}

void add_baselines(Round& round, Examination& examination, bool may_travel) {
  const auto first = round.context().load_state(first_model_key(round.context()));
  if (!first) return round.warn("there are no baselines, since the job's round 1 ran without that option");
  examination.training_alone = Task{.name = baseline_task, .data = *first, .accept = examination.scoring.accept};
  if (may_travel)
    examination.fetching_own = Task{.name = baseline_model_task, .data = *first, .accept = model_update()};
}

void add_baseline(Registry& registry) {
  registry.add<Baseline>("baseline",
                         "Trains and scores a site's own model, for `baselines: [local]`. Jobs get it by themselves.");
}

}  // namespace muster::controllers
