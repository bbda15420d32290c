// The controller kaplan_meier, with its half at a site. Each group has two lists: its events, and its censorings.

#include <bit>
#include <numeric>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "analysis.hpp"
#include "formula/frame.hpp"
#include "formula_option.hpp"
#include "small_counts.hpp"
#include "survival/log_rank.hpp"

namespace muster::analysis {
namespace {

constexpr int step_bits = 16;
constexpr std::int64_t max_steps = std::int64_t{1} << step_bits;
constexpr std::size_t max_groups = 64;

void check_shape(const Formula& formula) {
  if (!formula.time) throw formula_error(formula.text, 0, "no Surv(time, event)");
  for (const auto* others : {&formula.strata, &formula.offsets})
    if (!others->empty())
      throw formula.error(others->front().node, "strata() or offset()",
                          ", which are for cox; join the groups' columns with +");
}

/// As in "sex=F, arm=A", with the last variable changing fastest. A column with no categories listed has 0 and 1.
Names groups_of(const Formula& formula) {
  Names groups{formula.variables.empty() ? "(all)" : ""};
  for (const Variable& variable : formula.variables) {
    Names finer;
    for (const std::string& group : groups)
      for (const std::string& level : variable.levels.empty() ? Names{"0", "1"} : variable.levels)
        finer.push_back(fmt::format("{}{}{}={}", group, group.empty() ? "" : ", ", variable.name, level));
    if (finer.size() > max_groups) throw formula.error(variable.node, fmt::format("more than {} groups", max_groups));
    groups = std::move(finer);
  }
  return groups;
}

class SurvivalHalf final : public SiteHalf {
 public:
  SurvivalHalf(const Formula& formula, double step, const SiteSetup& setup)
      : lists_(2 * groups_of(formula).size()), totals_(lists_.size()), floor_(setup.floor), masked_(setup.masked) {
    const Frame frame(formula, setup.table, setup.site);
    rows_ = frame.size();
    std::vector<std::size_t> groups(rows_);
    for (std::size_t place = 0; const Variable& variable : formula.variables) {
      const Values& values = frame.variables[place++];
      if (variable.levels.empty())
        require_zero_or_one(values, variable.name,
                            "list its categories under data.categorical in the job, or compare it, as in I(age > 60)");
      for (std::size_t row = 0; row < rows_; ++row)
        groups[row] = (groups[row] * (variable.levels.empty() ? 2 : variable.levels.size())) +
                      static_cast<std::size_t>(values[row]);
    }
    for (std::size_t row = 0; row < rows_; ++row) {
      // The margin keeps 0.6 in steps of 0.2 from being rounded up to 4.
      const double steps = std::max(std::ceil((frame.time[row] / step) - 1e-9), 0.0);
      if (steps >= max_steps)
        throw DataError("the dataset", fmt::format("a time is more than {} steps long; raise the controller's \"step\"",
                                                   max_steps - 1));
      const std::size_t list = (2 * groups[row]) + (frame.outcome[row] > 0 ? 0 : 1);
      lists_[list].resize(std::max(lists_[list].size(), static_cast<std::size_t>(steps) + 1));
      ++lists_[list][static_cast<std::size_t>(steps)];
      ++totals_[list];
    }
  }

  std::size_t rows() const override { return rows_; }

  void answer(const std::string& name, const Payload& data, Payload& result, const AbortSignal& /*abort*/) override {
    for (std::size_t list = 0; list < totals_.size() && !masked_; ++list)
      if (is_small(totals_[list], floor_))
        throw TaskDeclined(
            fmt::format("a group has fewer than {} events or censored rows there, its policy.min_count{}", floor_,
                        masks_would_help));
    const std::size_t longest = std::ranges::max(lists_, {}, &Counts::size).size();
    if (!masked_) {
      std::vector<Bins> bins;
      std::vector<Series> groups(lists_.size() / 2);
      for (std::size_t list = 0; list < lists_.size(); ++list) {
        bins.push_back(merged(bins_of(lists_[list]), floor_, max_steps));
        auto& series = list % 2 == 0 ? groups[list / 2].events : groups[list / 2].censored;
        series.assign(lists_[list].begin(), lists_[list].end());
        series.resize(longest);
      }
      result.tensors = {wide_sums("log_rank", LogRankSums(groups).flat())};
      return add_bins(result, bins);
    }
    if (name == task::count) {
      // Masks need tensors of one size at all sites. So the first task counts the sites that need each power of two.
      Counts needed(step_bits + 1);
      std::fill_n(needed.begin(), std::bit_width(std::max<std::size_t>(longest, 1) - 1) + 1, 1);
      result.tensors = {Tensor::of("needed", needed), Tensor::of<std::int64_t>("quiet", {has_events() ? 0 : 1})};
      return;
    }
    const std::int64_t steps = get<std::int64_t>(data.meta, "steps");
    if (std::cmp_less(steps, longest) || steps > max_steps) throw Error("the task's steps do not fit the site's times");
    Counts all(lists_.size() * steps);
    for (std::size_t list = 0; list < lists_.size(); ++list) std::ranges::copy(lists_[list], &all[list * steps]);
    result.tensors = {counts_tensor("steps", all)};
  }

 private:
  bool has_events() const {
    for (std::size_t list = 0; list < totals_.size(); list += 2)
      if (totals_[list] > 0) return true;
    return false;
  }

  /// The rows in each step.
  std::vector<Counts> lists_;
  Counts totals_;
  std::size_t rows_ = 0;
  std::int64_t floor_;
  bool masked_;
};

class KaplanMeier final : public Analysis {
 public:
  explicit KaplanMeier(Options& options)
      : Analysis(options, "kaplan_meier"),
        formula_(read_formula(options, "Surv(days, died) ~ sex", check_shape)),
        step_(options.get("step", 1.0, "times are rounded up to multiples of this", above(0))) {}

  Names tasks() const override {
    if (shows_sites()) return {task::site_table};
    return is_secure() ? Names{task::count, task::sums} : Names{task::count};
  }
  Names columns() const override { return formula_.columns(); }
  std::unique_ptr<SiteHalf> site_half(const SiteSetup& setup) const override {
    return std::make_unique<SurvivalHalf>(formula_.bound(setup.data, setup.sites), step_, setup);
  }

 private:
  bool shows_sites() const override { return formula_.uses_site(); }

  std::string method() const override {
    return fmt::format(
        "Survival ({}) was estimated by Kaplan and Meier's method, with times rounded up to multiples of {:g}, "
        "Greenwood's variance and log-log 95% intervals. Any groups were compared by the log-rank test.",
        formula_.text, step_);
  }

  void check_data(const DataSpec& data) const override {
    const Formula formula = formula_.bound(data, {"one"});
    require_two_outcomes(formula);
    groups_of(formula);
  }

  void analyse(Sites& sites, const DataSpec& data, Findings& findings) const override {
    const Formula formula = formula_.bound(data, sites.asked());
    const Names groups = groups_of(formula);
    findings.fit.update({{"formula", formula.text}, {"step", step_}});
    findings.show(fmt::format("{}: {}, in steps of {}", findings.name(), formula.text, step_));
    std::optional<LogRankSums> by_site;
    std::vector<std::vector<double>> lists = hides_sites() ? masked_lists(sites, 2 * groups.size(), findings)
                                                           : plain_lists(sites, 2 * groups.size(), findings, by_site);
    const std::size_t steps = std::ranges::max(lists, {}, &std::vector<double>::size).size();
    Counts totals;
    Counts sizes(groups.size());
    for (std::vector<double>& list : lists) {
      list.resize(steps);
      totals.push_back(std::llround(std::reduce(list.begin(), list.end())));
      sizes[(totals.size() - 1) / 2] += totals.back();
    }
    // Each site has held its own rows to its own floor, unless they were masked.
    const std::int64_t floor = hides_sites() ? sites.floor() : 1;
    sizes = without_small_cells(sizes, floor);
    std::vector<Series> shown;
    for (std::size_t group = 0; group < groups.size(); ++group) {
      if (sizes[group] == 0)
        findings.note(fmt::format("No row is in the group {}.", groups[group]));
      else if (sizes[group] == withheld || is_small(totals[2 * group], floor) ||
               is_small(totals[(2 * group) + 1], floor))
        findings.warn(fmt::format(
            "The curve of {} is withheld, and is in no test: it would show a count under {}, the sites' min_count.",
            groups[group], floor));
      else
        shown.push_back({groups[group], std::move(lists[2 * group]), std::move(lists[(2 * group) + 1])});
    }
    add_curves(findings, shown, step_, sites.floor());
    if (shown.size() > 1) add_log_rank(findings, by_site ? *by_site : LogRankSums(shown), by_site.has_value());
    if (sites.floor() > 1)
      findings.note(
          fmt::format("In curve.csv, steps are merged until their events and their censored rows are each none or at "
                      "least {}, and the estimates are rounded.",
                      sites.floor()));
  }

  static std::vector<std::vector<double>> masked_lists(Sites& sites, std::size_t count, Findings& findings) {
    const Result first = sites.ask(task::count).front();
    const Counts needed = integers_in(first, "needed", step_bits + 1);
    const std::int64_t steps = std::int64_t{1}
                               << std::max<std::int64_t>(std::ranges::find(needed, 0) - needed.begin() - 1, 0);
    if (const std::int64_t quiet = integers_in(first, "quiet", 1)[0]; quiet > 0)
      findings.note(fmt::format("There are no events at {} of the sites.", quiet));
    const Counts all = add_counts(sites.ask(task::sums, {.meta = {{"steps", steps}}}), "steps", count * steps);
    std::vector<std::vector<double>> lists;
    for (auto begin = all.begin(); begin != all.end(); begin += steps) lists.emplace_back(begin, begin + steps);
    return lists;
  }

  /// A test on rows that have been spread could be far off. So where there are such, `by_site` gets the sums that the
  /// sites have taken of their true times.
  std::vector<std::vector<double>> plain_lists(Sites& sites, std::size_t count, Findings& findings,
                                               std::optional<LogRankSums>& by_site) const {
    std::vector<std::vector<double>> lists(count);
    bool has_merged = false;
    const std::vector<Result> results = sites.ask(tasks().front());
    for (const Result& result : results) {
      bool has_events = false;
      for (std::size_t list = 0; const Bins& bins : bins_in(result, count, max_steps)) {
        has_events = has_events || (list % 2 == 0 && !bins.empty());
        if (std::ranges::any_of(bins, [](const Bin& bin) { return bin.count <= 0; }))
          throw RoundFailed(result.site + " has sent an empty bin");
        has_merged = has_merged || std::ranges::any_of(bins, [](const Bin& bin) { return bin.first < bin.last; });
        spread(bins, lists[list++]);
      }
      if (!has_events) findings.note(fmt::format("There are no events at {}.", result.site));
    }
    if (!has_merged) return lists;
    findings.note(
        "Sites have merged steps that have few rows, and those rows are spread evenly over them. So the curves and "
        "medians are approximate, and a log-rank test compares the groups within each site. Under secure_aggregation, "
        "all are those of the pooled rows.");
    const auto sums = add_wide_sums(results, "log_rank", LogRankSums::flat_size(count / 2));
    if (!sums) throw RoundFailed("a site has sent sums for the log-rank test that are not finite");
    by_site.emplace(*sums, count / 2);
    return lists;
  }

  Formula formula_;
  double step_;
};

}  // namespace

void add_kaplan_meier(Registry& registry, const TypeTraits& traits) {
  registry.add<KaplanMeier>("kaplan_meier", "Survival curves with their intervals, medians and the log-rank test.",
                            traits);
}

}  // namespace muster::analysis
