#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "controllers.hpp"
#include "evaluation.hpp"
#include "statistics.hpp"

namespace muster::controllers {
namespace {

/// No site can have this name.
constexpr const char* global_model = "(global)";

/// Metrics by the model that was scored and the site whose data it was scored on.
class Matrix {
 public:
  explicit Matrix(std::vector<std::string> sites) : sites_(std::move(sites)) {}

  void add_row(const std::string& model, const std::vector<Result>& results) {
    auto& row = rows_.emplace_back(model, std::map<std::string, Metrics>()).second;
    for (const Result& result : results) {
      row[result.site] = result.payload.metrics;
      for (const auto& [name, value] : result.payload.metrics) metrics_.insert(name);
    }
  }

  std::string csv() const {
    std::string text = "metric,model";
    for (const std::string& site : sites_) text += "," + csv_cell(site);
    for (const std::string& metric : metrics_) {
      for (const auto& [model, row] : rows_) {
        text += fmt::format("\n{},{}", csv_cell(metric), csv_cell(model));
        for (const std::string& site : sites_)
          text += row.contains(site) && row.at(site).contains(metric) ? "," + csv_cell(row.at(site).at(metric)) : ",";
      }
    }
    return text + "\n";
  }

 private:
  std::vector<std::string> sites_;
  std::set<std::string> metrics_;
  std::vector<std::pair<std::string, std::map<std::string, Metrics>>> rows_;
};

class CrossSiteEval final : public Controller {
 public:
  explicit CrossSiteEval(Options& options)
      : split_(options.choice("split", {"test", "val", "train"}, "the split to score on")),
        model_task_(options.get<std::string>("model_task", "train",
                                             "the task whose result, from the global model, is a site's own model")) {}

  int rounds() const override { return 1; }
  std::vector<std::string> tasks() const override { return {model_task_, "evaluate"}; }

  TaskTraits task_traits(const std::string& task) const override {
    if (task == model_task_) return {.release = ReleaseKind::own_model, .splits = {"train"}};
    return {.release = ReleaseKind::evaluation, .splits = {split_}};
  }

  void run_round(Round& round) override {
    pool_statistics(round, [&](Task task) { return round.broadcast(std::move(task)); });
    const std::vector<std::string> scorers = split_ == "test" ? all_sites(round) : round.sites();
    Matrix matrix(scorers);
    const auto score = [&](const std::string& name, const Payload& model) {
      Outcome outcome = round.broadcast(evaluation_task(model, split_), {.sites = scorers});
      outcome.require_ok();
      matrix.add_row(name, outcome.results);
      return std::move(outcome.results);
    };
    record_pooled(round, split_, score(global_model, round.model()));
    const Outcome models = round.broadcast({.name = model_task_, .data = round.model(), .accept = model_update()});
    models.require_ok();
    for (const Result& own : models.results) {
      Payload model = apply_update(round.model(), own.payload);
      mend_variances(round.model(), model.tensors);
      score(own.site, model);
    }
    round.save_file("cross_site.csv", Bytes::copy_of(matrix.csv()));
  }

 private:
  std::string split_;
  std::string model_task_;
};

}  // namespace

void add_cross_site_eval(Registry& registry) {
  registry.add<CrossSiteEval>("cross_site_eval",
                              "Scores the global model and each site's own on each site's data, into cross_site.csv.",
                              {.helpers = statistics_helper});
}

}  // namespace muster::controllers
