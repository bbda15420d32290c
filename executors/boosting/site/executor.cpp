// Boosting at a site: the executor, which also scores whole models and grows the site's own baseline.

#include "agreement.hpp"
#include "booster.hpp"
#include "model_writer.hpp"
#include "site_scores.hpp"

namespace muster::boosting {
namespace {

class BoostingExecutor final : public Executor {
 public:
  explicit BoostingExecutor(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a table in site.yml")), booster_(dataset_) {}

  std::optional<ReleaseKind> releases(const std::string& task) const override { return release_of(task); }

  std::string discloses(const std::string& task) const override {
    if (task == "boost.describe") return "That is the names of its columns.";
    if (task == "boost.labels") return "That is the sum of its labels, or of each class.";
    if (task == "boost.gaps") return "That is which of its columns have no values, or fewer than min_count.";
    if (task == "boost.evaluate")
      return "That is sums for the metrics of each split, and the power of two of its largest gradient. Unless the "
             "site "
             "requires secure aggregation, it is also histograms of scores: of the finished model, and with the metric "
             "auc or aucpr after each round.";
    if (task == "boost.histograms")
      return "A sum can be of a single row, whatever min_count is, and then shows that row's label and its bin of "
             "each column.";
    if (task == baseline_task || task == baseline_model_task)
      return "That is of trees which the site grows on its rows alone.";
    if (!task.starts_with("boost.")) return "";
    return "That shows single values of each column, whatever min_count is, and every site learns some of them.";
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    try {
      return answer(task, data, context, abort);
    } catch (const DeviceError& error) {
      throw Error(error.what());
    }
  }

 private:
  Payload answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort) {
    if (!task.starts_with("boost."))
      return score_model(parse_model(model_of_job(context).text(), {}), dataset_, context);
    if (task == baseline_task || task == baseline_model_task) {
      if (context.controller() == nullptr || std::ranges::count(context.controller()->tasks(), task) == 0)
        throw Error("the signed job does not ask for " + task);
      Payload own = grow_alone(get<std::int64_t>(data.meta, "iterations"), context, abort);
      return task == baseline_task ? score_model(parse_model(own.at(model_file).bytes().text(), {}), dataset_, context)
                                   : own;
    }
    if (task != "boost.evaluate" || data.find(model_file) == nullptr)
      return booster_.answer(task, data, context, abort);
    Payload scores = score_model(
        parse_model(data.at(model_file).bytes().text(), get<std::int64_t>(data.meta, "iterations")), dataset_, context);
    // The task's result is a summary, whichever question it answers.
    scores.kind = PayloadKind::custom;
    return scores;
  }

  /// The controller's own steps, with this site as its only one. The same rows give the same trees each time.
  Payload grow_alone(std::int64_t iterations, Context& context, const AbortSignal& abort) const {
    const Params& params = params_of(context);
    const DataSpec& data = context.job().data;
    const Objective objective = params.objective_for(data);
    Booster booster(dataset_);
    Forest forest{.sites = {context.site()}};
    std::int64_t rows = 0;
    const auto answer_itself = [&](const std::string& task, const Payload& asked) {
      if (abort.triggered()) throw Error("the task was aborted");
      Payload result = booster.answer(task, asked, context, abort);
      rows = result.samples;
      return result;
    };
    Sites sites(answer_itself, forest, objective);
    agree(forest, sites, params, objective, data);
    add_trees(forest, sites, {});
    for (std::int64_t done = 0; done < iterations; ++done) {
      add_trees(forest, sites,
                grow_round(forest, sites, params.rules, std::hash<std::string>()(context.site()) + done));
      context.report_progress(static_cast<double>(done + 1) / static_cast<double>(iterations));
    }
    const std::string json = ModelWriter{forest, objective, data}.whole(false);
    return {.tensors = {Tensor(model_file, DType::u8, {std::ssize(json)}, Bytes::copy_of(json))}, .samples = rows};
  }

  std::string dataset_;
  Booster booster_;
};

}  // namespace

void add_executor(Registry& registry) {
  registry.add<BoostingExecutor>("boosting",
                                 "Answers the tasks boost.* with sums of a table's rows, and scores a boosting.model.");
}

}  // namespace muster::boosting
