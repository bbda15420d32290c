// The controller `evaluate`. Under masks a site takes part in one sum for each round, so `val` has a round of its own.

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <muster/files.hpp>
#include <muster/samples.hpp>
#include <muster/text.hpp>

#include "controllers.hpp"
#include "evaluation.hpp"
#include "statistics.hpp"

namespace muster::controllers {
namespace {

class Evaluate final : public Controller, public ScoresModels {
 public:
  using Names = std::vector<std::string>;

  explicit Evaluate(Options& options)
      : name_(options.get<std::string>("name", "evaluate", "the evaluation's name; its files go into scores/NAME")),
        split_(options.choice("split", {"test", "val", "train"}, "the rows that are scored")),
        named_(options.optional<Names>("sites", "the sites that score it; by default, all").value_or(Names())),
        inference_(options.optional<std::filesystem::path>(
            "inference", "the model's inference.json, which has its classes and the scaling of its inputs")),
        scoring_(options),
        secure_(SecureAggregation::read(options)),
        policy_(RoundPolicy::read(options)) {
    options.names_sites("sites", named_);
    const auto is_plain = [](unsigned char letter) {
      return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
    };
    if (name_.empty() || name_.size() > 64 || !std::ranges::all_of(name_, is_plain) ||
        std::isalnum(static_cast<unsigned char>(name_.front())) == 0)
      options.reject("name",
                     "\"name\" is that of a folder, so it takes up to 64 letters and digits, with - or _ between");
    if (matches_any({"train", "val", "test", "external"}, name_))
      options.reject("name",
                     fmt::format("\"{}\" is the name of a training controller's scores; choose another", name_));
    if (policy_.skip_failed) options.reject("on_failed_round", "an evaluation cannot be skipped");
  }

  const Scoring& scoring() const override { return scoring_; }
  int rounds() const override { return scoring_.chooses_threshold() ? 2 : 1; }
  RoundPolicy policy() const override { return policy_; }
  std::string result_folder() const override { return "scores/" + name_; }
  Names tasks() const override { return {secure_ ? masked_scorecard_task : "evaluate"}; }
  std::vector<HelperTask> helpers() const override {
    if (!secure_) return {};
    return {HelperTask{.name = masked_scorecard_task, .beside = "evaluate"}};
  }
  TaskTraits task_traits(const std::string& /*task*/) const override {
    return {.release = secure_ ? ReleaseKind::sum : ReleaseKind::evaluation, .splits = {split_}};
  }

  void check(const JobInfo& job) const override {
    if (secure_ && named_.empty() && job.min_sites < secure_->threshold)
      throw InputError(
          fmt::format("the threshold of secure aggregation is {0}, so the job needs \"sites: {{min: {0}}}\" or more",
                      secure_->threshold));
    if (secure_) secure_->check(named_.empty() ? job.min_sites : named_.size());
    scaling_for(job.data);
  }

  void run_round(Round& round) override {
    Context& context = round.context();
    round.model().meta.merge(scaling_for(context.job().data));
    // The rows that are scored must have no say in how the inputs are scaled.
    if (!round.model().tensors.empty())
      pool_statistics(round, [](const Task&) -> Outcome {
        throw SitesDeclined(
            "the model lacks the means and deviations that scaled its inputs in training; give the controller evaluate "
            "that job's file, as in \"inference: inference.json\"");
      });
    const std::string key = fmt::format("threshold {}", context.task().controller);
    if (round.number() < rounds()) {
      const double chosen =
          scoring_.choose_threshold(round, score(round, {name_, "val", round.sites()}, 0.5), secure_.has_value());
      return context.save_state(key, {.meta = {{"value", chosen}}});
    }
    const double threshold =
        rounds() > 1 ? get<double>(context.load_state(key).value().meta, "value") : scoring_.given_threshold();
    const ScoredPart part{name_, split_, named_.empty() ? all_sites(round) : those_in(round, named_)};
    const Outcome outcome = score(round, part, threshold);
    const Metrics pooled =
        scoring_.publish(round, {part, threshold, preferred_split(context), secure_.has_value()}, outcome);
    if (!secure_) record_pooled(round, name_, outcome.results);
    round.record_sites(name_, outcome.results);
    // The scorecard's figures replace those of the same name.
    round.record(name_, pooled);
  }

 private:
  Outcome score(Round& round, const ScoredPart& part, double threshold) const {
    if (part.sites.empty())
      throw SitesDeclined(fmt::format("none of the sites that are to score \"{}\" is in the job", part.split));
    Task task = Scoring::asking(evaluation_task(round.model(), part.split), part.split, threshold);
    task.best = preferred_split(round.context());
    task.personal = !round.personal().empty();
    if (secure_) {
      secure_->check(part.sites.size());
      task.name = masked_scorecard_task;
      task.accept = {.kinds = {PayloadKind::custom}};
      task.masked = true;
    }
    Outcome outcome = round.broadcast(std::move(task), {.sites = part.sites});
    outcome.require_ok();
    try {
      if (secure_) round.unmask(outcome, outcome.results.size(), {});
    } catch (const RoundSkipped&) {
      throw SitesDeclined(
          name_ + " has begun with other sites, and a second sum could reveal the difference; submit the job again");
    }
    return outcome;
  }

  /// Throws InputError if the model was trained on other data than the job describes.
  Metadata scaling_for(const DataSpec& data) const {
    if (!inference_) return {};
    try {
      const auto stored = nlohmann::json::parse(file_bytes(*inference_).text());
      const auto texts = [](const nlohmann::json& list) {
        Names all;
        for (const auto& item : list) all.push_back(item.is_string() ? item.get<std::string>() : item.dump());
        return all;
      };
      const auto require_same = [&](const std::string& key, const nlohmann::json& trained, const Names& own) {
        if (texts(trained) != own)
          throw InputError(fmt::format("data.{} must be as the model was trained with it: [{}]", key,
                                       fmt::join(texts(trained), ", ")));
      };
      const auto& trained = stored.at("data");
      const auto none = nlohmann::json::array();
      require_same("classes", trained.value("classes", none), data.classes);
      if (!data.columns.empty() || stored.contains("statistics"))
        require_same("columns", trained.value("columns", none), data.columns);
      const auto categorical = trained.value("categorical", nlohmann::json::object());
      for (const auto& [column, levels] : categorical.items())
        require_same("categorical." + column, levels,
                     data.categorical.contains(column) ? data.categorical.at(column) : Names());
      Metadata scaling;
      const auto statistics = stored.value("statistics", nlohmann::json::object());
      for (const auto& [key, value] : statistics.items())
        if (value.is_number() || value.is_boolean())
          scaling[key] = value.is_number() ? Value(value.get<double>()) : Value(value.get<bool>());
      return scaling;
    } catch (const nlohmann::json::exception& error) {
      throw InputError(fmt::format("{} is not the inference.json of a result folder: {}",
                                   inference_->filename().string(), error.what()));
    }
  }

  std::string name_;
  std::string split_;
  Names named_;
  std::optional<std::filesystem::path> inference_;
  Scoring scoring_;
  std::optional<SecureAggregation> secure_;
  RoundPolicy policy_;
};

}  // namespace

void add_evaluate(Registry& registry) {
  registry.add<Evaluate>("evaluate", "Scores a finished network, boosted model or GLM at any sites, with no training.",
                         {.usual_tasks = {{masked_scorecard_task, ReleaseKind::sum}}});
}

}  // namespace muster::controllers
