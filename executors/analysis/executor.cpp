// The executor `analysis`, and the module's entry.

#include <ranges>

#include <muster/scorecard.hpp>
#include <muster/table_summary.hpp>

#include "analysis.hpp"
#include "regression/fitted_model.hpp"
#include "small_counts.hpp"

namespace muster::analysis {
namespace {

class Analyst final : public Executor {
 public:
  explicit Analyst(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a table in site.yml")) {}

  std::optional<ReleaseKind> releases(const std::string& name) const override {
    return scores(name) ? release_of_scores(name) : release_of(name);
  }

  std::string discloses(const std::string& name) const override {
    if (scores(name)) return "";
    if (name == task::site_estimate)
      return "That is a regression's estimates from this site's rows alone, which the result shows under its name.";
    if (name == task::site_table)
      return "That is counts of rows, also of those left out, and means, deviations and histograms, with small counts "
             "withheld. The result shows them "
             "under the site's name.";
    return "That is counts of the rows that it leaves out, and counts by category, with sums for means and histograms, "
           "for a survival curve, or of a regression's "
           "products "
           "of columns. Without masks, no such count is under min_count, but those products hold other cross-counts.";
  }

  Payload execute(const std::string& name, Payload data, Context& context, const AbortSignal& abort) override {
    if (scores(name)) return score_fitted_model(dataset_, context);
    const auto* analysis = dynamic_cast<const Analysis*>(context.controller());
    if (analysis == nullptr || std::ranges::count(analysis->tasks(), name) == 0)
      throw Error("the executor analysis answers only the tasks of describe, glm, cox and kaplan_meier");
    const DataSpec& job = context.job().data;
    const DataSpec wanted{
        .use = DataSpec::Use::columns, .columns = analysis->columns(), .categorical = job.categorical};
    const Split& table = open_split(context, dataset_, analysis->split(), wanted);
    const auto floor = static_cast<std::int64_t>(context.min_count());
    Names sites;
    const std::string listed = data.meta.contains("sites") ? get<std::string>(data.meta, "sites") : context.site();
    for (const auto& site : std::views::split(listed, ' ')) sites.emplace_back(site.begin(), site.end());
    if (std::ranges::count(sites, context.site()) != 1) throw Error("the task's list of sites lacks this one");
    if (const auto key = std::pair(context.task().controller, sites); !half_ || key != key_) {
      half_.reset();
      half_ = analysis->site_half({table, job, context.site(), sites, floor, analysis->hides_sites()});
      key_ = key;
    }
    const auto rows = static_cast<std::int64_t>(half_->rows());
    context.set_rows_used(rows);
    Payload result{.kind = PayloadKind::custom, .samples = rows};
    // With too few rows, the site's way out has it sit the task out.
    if (floor > 1 && rows < floor) return result;
    half_->answer(name, data, result, abort);
    if (name == analysis->tasks().front()) add_flow(result, table, floor);
    return result;
  }

 private:
  static bool scores(const std::string& task) { return task == "evaluate" || task == masked_scorecard_task; }

  /// What has become of the rows that are not used. Their total is not sent, since it would give a small count away.
  static void add_flow(Payload& result, const Split& table, std::int64_t floor) {
    const TableSummary none{.rows_read = table.size()};
    const TableSummary& file = table.summary() != nullptr ? *table.summary() : none;
    for (const auto& [name, count] : {std::pair("dropped", table.size() - static_cast<std::size_t>(result.samples)),
                                      {"excluded", file.left_out},
                                      {"held_out", file.rows_read - file.left_out - table.size()}})
      if (!is_small(static_cast<std::int64_t>(count), floor)) result.metrics[name] = static_cast<double>(count);
  }

  std::string dataset_;
  /// Of the controller with this place in the job, and for these sites.
  std::unique_ptr<SiteHalf> half_;
  std::pair<int, Names> key_;
};

}  // namespace
}  // namespace muster::analysis

MUSTER_PLUGIN(registry) {
  namespace analysis = muster::analysis;
  muster::TypeTraits traits;
  for (const char* name :
       {analysis::task::count, analysis::task::sums, analysis::task::site_table, analysis::task::site_estimate})
    traits.usual_tasks[name] = analysis::release_of(name);
  analysis::add_describe(registry, traits);
  analysis::add_regressions(registry, traits);
  analysis::add_kaplan_meier(registry, traits);
  analysis::add_fitted_model(registry);
  registry.add<analysis::Analyst>(
      "analysis", "Answers the tasks analysis.* with counts and sums of a table's rows, and scores a glm.model.");
}
