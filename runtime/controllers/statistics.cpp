// Both halves of the task "statistics". A result has a row for each numeric column: how many values the site has,
// their mean, and the sum of their squared distances from it. The row is zeros if it has fewer than its min_count.

#include "statistics.hpp"

#include <cmath>
#include <set>

#include <muster/text.hpp>

#include "controllers.hpp"
#include "noisy_moments.hpp"

namespace muster::controllers {
namespace {

constexpr const char* moments_name = "moments";

void merge(std::span<double> into, double count, double mean, double spread) {
  if (count <= 0) return;
  const double gap = mean - into[1];
  const double share = count / (into[0] + count);
  into[2] += spread + (gap * gap * into[0] * share);
  into[1] += gap * share;
  into[0] += count;
}

/// What one site has sent of one column.
struct Moments {
  std::string site;
  double count;
  double mean;
  double spread;
};

/// The `rank`-th largest of the values, from 0.
double largest(std::vector<double> values, std::size_t rank) {
  std::ranges::sort(values, std::greater());
  return values.at(rank);
}

/// With at most `hostile` bad sites, the one after that many is no worse than an honest one. So a site is left out if
/// its values lie ten times as far from the sites' median as that one's, and none counts for over ten times that one's
/// rows. Returns the sites that this has changed.
std::vector<std::string> restrain(std::vector<Moments>& sites, std::size_t hostile) {
  constexpr double tolerance = 10;
  const auto of_each = [&](const auto& measure) {
    std::vector<double> values;
    std::ranges::transform(sites, std::back_inserter(values), measure);
    return values;
  };
  const double centre = largest(of_each(&Moments::mean), sites.size() / 2);
  const auto distance = [&](const Moments& one) {
    return std::hypot(std::sqrt(one.spread / one.count), one.mean - centre);
  };
  const double furthest = tolerance * largest(of_each(distance), hostile);
  const double most_rows = tolerance * largest(of_each(&Moments::count), hostile);
  std::vector<std::string> changed;
  for (Moments& one : sites) {
    const double count = distance(one) > furthest ? 0 : std::min(one.count, most_rows);
    if (count == one.count) continue;
    changed.push_back(one.site);
    one.spread *= count / one.count;
    one.count = count;
  }
  return changed;
}

/// Whether two sites' values lie further apart than their patients could explain, as with mmol/L and mg/dL. Another
/// unit scales the deviation with the mean, so that the larger of the two can hide the gap.
bool lie_apart(const Moments& one, const Moments& other) {
  const auto [narrow, wide] = std::minmax({std::sqrt(one.spread / one.count), std::sqrt(other.spread / other.count)});
  const auto [near, far] = std::minmax({std::abs(one.mean), std::abs(other.mean)});
  const double gap = std::abs(one.mean - other.mean);
  return gap > 4 * wide || (gap > 2 * wide && far > 2 * near && near > narrow) ||
         (narrow > 0 && gap > 8 * narrow && far > 5 * near && wide > 5 * narrow);
}

void warn_of_outliers(Round& round, const std::string& column, std::vector<Moments> sent) {
  if (sent.size() < 2) return;
  std::set<std::string> far;
  if (std::vector<Moments> trial = sent; sent.size() > 2) {
    restrain(trial, 1);
    for (const Moments& one : trial)
      if (one.count == 0) far.insert(one.site);
  }
  std::ranges::stable_sort(sent, {}, &Moments::mean);
  const Moments& middle = sent[sent.size() / 2];
  for (const Moments& one : sent)
    if (lie_apart(one, middle)) far.insert(one.site);
  if (far.empty()) return;
  round.warn("the column \"" + column + "\" has values at " + list_names({far.begin(), far.end()}) +
             " that are far beyond " + (2 * far.size() < sent.size() ? "the other sites'" : "those at " + middle.site) +
             "; look there for another unit, or for a mark such as -999 that its \"na\" lacks");
}

class Statistics final : public Executor, public ProtectsRecords {
 public:
  explicit Statistics(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a dataset in site.yml")) {
    if (Options* entry = options.optional_section("record_noise", "adds noise that hides each record"))
      noisy_.emplace(*entry);
  }

  Cover cover(const std::string& /*task*/) const override { return noisy_ ? Cover::noise : Cover::none; }
  std::optional<RecordNoise> planned_noise(const std::string& /*task*/, Context& context) const override {
    if (!noisy_) return std::nullopt;
    noisy_->check(context.job().data);
    return noisy_->noise();
  }
  void check_job(const Model* /*model*/, const JobInfo& job) const override {
    if (noisy_) noisy_->check(job.data);
  }

  std::optional<ReleaseKind> releases(const std::string& /*task*/) const override { return ReleaseKind::summary; }

  Payload execute(const std::string& /*task*/, Payload /*data*/, Context& context, const AbortSignal& abort) override {
    const DataSpec& data = context.job().data;
    const std::string train = "train";
    const Split& split = open_split(context, dataset_, train, data);
    if (split.columns() != data.columns)
      throw Error("the job lists data.columns, but the dataset \"" + dataset_ + "\" is not a table");
    std::vector<std::size_t> numeric;
    for (std::size_t column = 0; column < data.columns.size(); ++column)
      if (!data.categorical.contains(data.columns[column])) numeric.push_back(column);
    Tensor moments = Tensor::zeros(moments_name, DType::f64, {std::ssize(numeric), 3});
    const auto sums = moments.mutable_values<double>();
    if (noisy_)
      std::ranges::copy(noisy_->of(split, Records(context, dataset_, split), context, abort), sums.begin());
    else
      add_up(split, numeric, sums, context.min_count(), abort);
    return {.kind = PayloadKind::metrics, .tensors = {moments}, .samples = static_cast<std::int64_t>(split.size())};
  }

 private:
  static void add_up(const Split& split, const std::vector<std::size_t>& numeric, std::span<double> sums,
                     std::size_t floor, const AbortSignal& abort) {
    for (std::int64_t row = 0; std::cmp_less(row, split.size()) && !abort.triggered(); ++row) {
      const Tensor cells = split.read({&row, 1}).inputs;
      const auto values = cells.values<float>();
      for (std::size_t i = 0; i < numeric.size(); ++i)
        if (const float value = is_absent(values[numeric[i]]) ? 0 : values[numeric[i]]; !std::isnan(value))
          merge(sums.subspan(3 * i), 1, value, 0);
    }
    for (auto column = sums; !column.empty(); column = column.subspan(3))
      if (column[0] < static_cast<double>(floor)) std::ranges::fill(column.first(3), 0);
  }

  std::string dataset_;
  std::optional<NoisyMoments> noisy_;
};

}  // namespace

std::vector<HelperTask> statistics_helper(const JobInfo& job) {
  if (job.data.numeric_columns().size() == job.data.statistics.size()) return {};
  return {{.name = "statistics",
           .beside = "train",
           .type = "statistics",
           .sends = "a table's statistics (each numeric column's count, mean and spread); give each numeric column's "
                    "under data.statistics, or for a budget by record give the executor statistics \"record_noise\""}};
}

void pool_statistics(Round& round, const std::function<Outcome(Task)>& ask, const Aggregator* rule) {
  const std::vector<std::string> columns = round.context().job().data.numeric_columns();
  Metadata& meta = round.model().meta;
  if (!columns.empty() && columns.front().starts_with('#') && !meta.contains(mean_key(columns.front())))
    meta[absent_key] = true;
  for (const auto& [column, given] : round.context().job().data.statistics) {
    meta.insert({{mean_key(column), given.first}, {deviation_key(column), given.second}});
    if (meta.at(mean_key(column)) != Value(given.first) || meta.at(deviation_key(column)) != Value(given.second))
      round.warn("the column \"" + column +
                 "\" keeps the scaling that the model was trained with, and not that of data.statistics");
  }
  if (std::ranges::all_of(columns, [&](const std::string& column) { return meta.contains(mean_key(column)); })) return;
  const auto check = [shape = Shape{std::ssize(columns), 3}](const Payload& result) {
    const Tensor& moments = result.at(moments_name);
    if (moments.shape() != shape || moments.dtype() != DType::f64) throw Error("its statistics are of other columns");
    for (auto rest = moments.values<double>(); !rest.empty(); rest = rest.subspan(3))
      if (rest[0] > 0x1p53 || std::abs(rest[1]) > 0x1p128 || rest[2] < 0 || rest[2] > rest[0] * 0x1p256)
        throw Error("its statistics cannot be those of f32 values");
  };
  const Outcome outcome =
      ask({.name = "statistics", .data = {.kind = PayloadKind::metrics}, .accept = {.finite = true, .check = check}});
  outcome.require_ok();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    if (meta.contains(mean_key(columns[i]))) continue;
    std::array<double, 3> pooled{};
    std::vector<std::string> silent;
    std::vector<Moments> sent;
    for (const Result& result : outcome.results) {
      const auto own = result.payload.at(moments_name).values<double>().subspan(3 * i);
      if (own[0] > 0)
        sent.push_back({result.site, own[0], own[1], own[2]});
      else
        silent.push_back(result.site);
    }
    if (const std::size_t hostile = rule != nullptr ? rule->bears(sent.size()) : 0;
        hostile > 0 && sent.size() > 2 * hostile)
      if (const auto changed = restrain(sent, hostile); !changed.empty())
        round.warn("the scaling of the column \"" + columns[i] + "\" discounts " + list_names(changed) +
                   ", whose values or rows are far beyond the other sites'");
    if (rule == nullptr || rule->bears(sent.size()) == 0) warn_of_outliers(round, columns[i], sent);
    for (const Moments& own : sent) merge(pooled, own.count, own.mean, own.spread);
    if (pooled[0] == 0)
      throw SitesDeclined(
          "no site has as many values in the column \"" + columns[i] +
          "\" as its policy.min_count asks for; take it out of data.columns, or give it under data.statistics");
    if (!silent.empty())
      round.warn("the mean and deviation of the column \"" + columns[i] + "\" are without " + list_names(silent) +
                 ", where it is empty or has fewer values than policy.min_count");
    meta[mean_key(columns[i])] = pooled[1];
    meta[deviation_key(columns[i])] = pooled[2] > 0 ? std::sqrt(pooled[2] / pooled[0]) : 1.0;
  }
}

void add_statistics(Registry& registry) {
  registry.add<Statistics>("statistics",
                           "Gives the count, mean and spread of a table's columns. Jobs get it by themselves.",
                           {.usual_tasks = {{"statistics", ReleaseKind::summary}}});
}

}  // namespace muster::controllers
