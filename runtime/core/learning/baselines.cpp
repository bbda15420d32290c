#include "core/learning/baselines.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>
#include <muster/update.hpp>

#include "core/learning/card_figures.hpp"

namespace muster {
namespace {

class Comparison {
 public:
  explicit Comparison(bool tuned) : tuned_(tuned) {}

  void add(const std::string& model, std::vector<Result> results) {
    std::erase_if(results, [](const Result& result) { return result.payload.metrics.empty(); });
    if (results.size() > 1) add_rows(model, "(pooled)", results);
    for (const Result& result : results) add_rows(model, result.site, {result});
  }
  const std::string& csv() const { return csv_; }

 private:
  void add_rows(const std::string& model, const std::string& site, const std::vector<Result>& results) {
    for (const Figure& figure : figures_of(results))
      if (!tuned_ || !figure.by_threshold)
        csv_ += fmt::format("{},{},{}\n", csv_cell(model), csv_cell(site), figure.cells());
  }

  bool tuned_;
  std::string csv_ = "model,site,metric,value,conf_low,conf_high\n";
};

}  // namespace

void compare_with_local(Round& round, const Examination& examination, const std::string& split,
                        const std::vector<Result>& federated, double threshold, bool tuned) {
  Comparison table(tuned);
  table.add("federated", federated);
  std::vector<std::string> scorers;
  std::ranges::transform(federated, std::back_inserter(scorers), &Result::site);
  std::vector<std::string> trainers;
  std::ranges::copy_if(round.sites(), std::back_inserter(trainers),
                       [&](const std::string& site) { return std::ranges::count(scorers, site) > 0; });

  const auto ask = [&](Task task, const std::vector<std::string>& sites) {
    return sites.empty() ? std::vector<Result>() : examination.ask(std::move(task), sites, true).results;
  };
  std::map<std::string, std::vector<Result>> scores;
  for (Result& own : ask(Scoring::asking(examination.training_alone.value(), split, threshold), trainers))
    scores[own.site].push_back(std::move(own));
  const auto& fetching = examination.fetching_own;
  for (const Result& own : fetching ? ask(*fetching, round.sites()) : std::vector<Result>()) {
    Task task = Scoring::asking(examination.scoring, split, threshold);
    task.best.clear();
    task.data.meta = Scoring::asking(*fetching, split, threshold).data.meta;
    task.data.tensors =
        fetching->data.tensors.empty() ? own.payload.tensors : apply_update(fetching->data, own.payload).tensors;
    scores[own.site] = ask(std::move(task), scorers);
  }
  for (const auto& [site, results] : scores) table.add(site, results);

  std::vector<std::string> lacking;
  std::ranges::copy_if(round.sites(), std::back_inserter(lacking),
                       [&](const std::string& site) { return !scores.contains(site); });
  if (!lacking.empty())
    round.warn(
        fmt::format("baselines.csv has no model of {}: a site needs enough rows to train on and to score on \"{}\", or "
                    "else policy.share_local_models",
                    list_names(lacking), split));
  round.save_file("baselines.csv", Bytes::copy_of(table.csv()));
}

}  // namespace muster
