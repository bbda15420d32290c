// Boosting at a site. All that it holds follows from the data and the model, so it saves nothing.

#include <bit>
#include <cmath>
#include <random>

#include <hwy/contrib/sort/vqsort.h>

#include "agreement.hpp"
#include "grower.hpp"
#include "scores.hpp"
#include "site_rows.hpp"
#include "site_scores.hpp"

namespace muster::boosting {
namespace {

/// One split, with its margins under the trees so far.
struct Part {
  Part(std::string split, const SiteRows& source, const Names& columns, const Edges& edges, std::size_t outputs)
      : name(std::move(split)),
        labels(source.labels()),
        rows(source.features(columns), edges, name == "train"),
        routings(outputs) {}

  void start_from(std::span<const float> base) {
    margins.clear();
    for (const float margin : base) margins.insert(margins.end(), rows.size(), margin);
    predictions.resize(margins.size());
  }

  /// Whole rounds of trees.
  void add(std::span<const Tree> trees) {
    for (std::size_t i = 0; i < trees.size(); ++i) {
      Routing& routing = routings[i % routings.size()];
      routing.follow(trees[i], rows);
      routing.add_leaves(std::span(margins).subspan(i % routings.size() * rows.size(), rows.size()));
      routing.clear();
    }
  }

  std::string name;
  const Labels& labels;
  BinnedRows rows;
  std::vector<Routing> routings;
  std::vector<float> margins;
  std::vector<float> predictions;
};

const Params& params_of(const Context& context) {
  const auto* controller = dynamic_cast<const ControllerWithParams*>(context.controller());
  if (controller == nullptr) throw Error("only the controller boosting can hand out the tasks boost.*");
  return controller->params();
}

/// A site's part in growing one forest.
class Booster {
 public:
  explicit Booster(std::string dataset) : dataset_(std::move(dataset)) {}

  Payload answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort) {
    params_ = &params_of(context);
    // The labels were checked for the objective that they were read under.
    const Objective objective = params_->objective_for(context.job().data);
    if (!sources_.empty() && objective != objective_) throw Error("a job can have only one objective");
    objective_ = objective;
    context.set_rows_used(source("train", context).labels().counted());
    Payload result{.kind = PayloadKind::custom, .samples = std::ssize(source("train", context).labels().values)};
    if (task == "boost.describe")
      describe(result, context);
    else if (task == "boost.values")
      list_values(data, result, context);
    else if (task == "boost.ranks")
      rank(data, result, context);
    else if (task != "boost.histograms" && task != "boost.evaluate")
      throw Error("boosting takes no task \"" + task + "\"");
    else if (!catch_up(data, context, abort))
      result.meta["behind"] = true;
    else if (task == "boost.histograms")
      add_histograms(data, result, context, abort);
    else
      evaluate(data, result, context.min_count());
    return result;
  }

 private:
  const SiteRows& source(const std::string& split, Context& context) {
    return sources_.try_emplace(split, context, dataset_, split, objective_).first->second;
  }

  void describe(Payload& result, Context& context) {
    // A fault in any split shows before the first tree.
    for (const std::string& split : context.dataset(dataset_).splits()) source(split, context);
    pack(result, "columns", source("train", context).columns());
    result.tensors.push_back(Tensor::of("labels", objective_.label_sums(source("train", context).labels())));
  }

  /// Each feature's values that are present, in order. There are none of a feature with fewer than the site's floor.
  const Features& sorted(const Payload& data, Context& context) {
    if (Names columns = unpack<std::string>(data, "columns"); sorted_.empty() || columns != sorted_columns_) {
      sorted_ = source("train", context).features(sorted_columns_ = std::move(columns));
      has_rare_feature_ = false;
      for (std::vector<float>& values : sorted_) {
        std::erase_if(values, [](float value) { return std::isnan(value); });
        if (!values.empty() && values.size() < context.min_count()) {
          values.clear();
          has_rare_feature_ = true;
        }
        // Adding zero turns -0 into 0.
        for (float& value : values) value += 0.0F;
        hwy::VQSort(values.data(), values.size(), hwy::SortAscending());
      }
    }
    return sorted_;
  }

  void list_values(const Payload& data, Payload& result, Context& context) {
    std::vector<std::int64_t> counts;
    Edges lists;
    for (const std::vector<float>& values : sorted(data, context)) {
      counts.push_back(std::ssize(values));
      std::vector<float> distinct;
      std::ranges::unique_copy(values, std::back_inserter(distinct));
      lists.push_back(distinct.size() <= params_->max_bin ? distinct : std::vector<float>());
    }
    pack(result, "values", lists);
    if (has_rare_feature_) result.meta[too_few_in("values")] = true;
    result.tensors.push_back(Tensor::of("counts", counts));
  }

  void rank(const Payload& data, Payload& result, Context& context) {
    const Features& all = sorted(data, context);
    std::vector<std::int64_t> ranks;
    for (std::size_t feature = 0; const auto& probes : unpack<std::vector<float>>(data, "probes")) {
      const std::vector<float>& values = all.at(feature++);
      if (probes.size() > params_->max_bin) throw Error("the task has more probes than the job's max_bin");
      for (const float probe : probes) ranks.push_back(std::ranges::lower_bound(values, probe) - values.begin());
    }
    result.tensors.push_back(Tensor::of("ranks", ranks));
  }

  std::vector<Tree> trees_of(const Payload& data, const std::string& name) const {
    std::vector<Tree> trees = unpack<Tree>(data, name);
    for (const Tree& tree : trees) check_tree(tree, edges_);
    if (trees.size() % objective_.outputs != 0) throw Error("the trees are not whole rounds");
    return trees;
  }

  /// Returns whether the margins are those of the trees that the task builds on.
  bool catch_up(const Payload& data, Context& context, const AbortSignal& abort) {
    const auto wanted = std::pair(get<std::int64_t>(data.meta, "basis"), get<std::int64_t>(data.meta, "trees"));
    if (data.find("model") == nullptr) return built_on_ == wanted;
    built_on_.reset();
    sorted_ = {};
    const Names columns = unpack<std::string>(data, "columns");
    const auto base = data.at("base").values<float>();
    edges_ = unpack<std::vector<float>>(data, "edges");
    if (edges_.empty() || edges_.size() != features_of(columns, context.job().data).size() ||
        base.size() != objective_.outputs ||
        std::ranges::any_of(edges_, [this](const auto& own) { return own.empty() || own.size() > params_->max_bin; }))
      throw Error("the task's bins do not fit its columns, or the job's max_bin");
    const std::vector<Tree> trees = trees_of(data, "model");
    parts_.clear();
    parts_.emplace_back("train", source("train", context), columns, edges_, base.size());
    for (const std::string& split : context.dataset(dataset_).splits())
      if (split != "train") parts_.emplace_back(split, source(split, context), columns, edges_, base.size());
    for (Part& part : parts_) {
      part.start_from(base);
      for (std::size_t first = 0; first < trees.size() && !abort.triggered(); first += base.size())
        part.add(std::span(trees).subspan(first, base.size()));
    }
    if (abort.triggered()) return false;
    refresh();
    built_on_ = wanted;
    return true;
  }

  /// Works out what follows from the margins.
  void refresh() {
    for (Part& part : parts_) objective_.predict(part.margins, part.predictions);
    slopes_.resize(parts_.front().margins.size());
    objective_.slopes(parts_.front().predictions, parts_.front().labels, slopes_);
    fixed_for_.reset();
  }

  void fix_slopes(const Metadata& meta, const Context& context) {
    const auto seed = get<std::int64_t>(meta, "seed");
    if (std::exchange(fixed_for_, seed) == seed) return;
    const auto gradient_scale = get<double>(meta, "gradient_scale");
    const auto hessian_scale = get<double>(meta, "hessian_scale");
    const auto fixed = [](double value) {
      return static_cast<std::int32_t>(std::clamp(value + std::copysign(0.5, value), -0x1p31, 0x1p31 - 1));
    };
    fixed_.resize(slopes_.size());
    std::ranges::transform(slopes_, fixed_.begin(), [&](Slope slope) {
      return FixedSlope{fixed(slope.gradient * gradient_scale), fixed(slope.hessian * hessian_scale)};
    });
    if (params_->subsample < 1) subsample(context.site() + std::to_string(seed), context.min_count());
  }

  /// Takes rows out of each tree's sums at random, but leaves it at least `floor` that weigh anything.
  void subsample(const std::string& seed, std::size_t floor) {
    std::seed_seq seeds(seed.begin(), seed.end());
    std::mt19937_64 random(seeds);
    std::vector<bool> kept(fixed_.size());
    for (auto&& one : kept) one = std::bernoulli_distribution(params_->subsample)(random);
    const Labels& labels = parts_.front().labels;
    const std::size_t rows = labels.values.size();
    for (std::size_t first = 0; first < kept.size(); first += rows) {
      std::vector<std::size_t> spare;
      for (std::size_t row = 0; row < rows; ++row)
        if (!kept[first + row] && labels.weight(row) > 0) spare.push_back(first + row);
      const std::size_t drawn = labels.counted() - spare.size();
      if (drawn < floor) std::ranges::shuffle(spare, random);
      for (std::size_t i = 0; drawn + i < floor && i < spare.size(); ++i) kept[spare[i]] = true;
    }
    for (std::size_t i = 0; i < kept.size(); ++i)
      if (!kept[i]) fixed_[i] = {};
  }

  void add_histograms(const Payload& data, Payload& result, Context& context, const AbortSignal& abort) {
    fix_slopes(data.meta, context);
    Part& train = parts_.front();
    const std::vector<Tree> trees = trees_of(data, "growing");
    for (std::size_t i = 0; i < train.routings.size(); ++i) train.routings[i].follow(trees.at(i), train.rows);
    const auto nodes = data.at("nodes").values<std::int32_t>();
    const std::size_t slots = slots_of(edges_).back();
    Tensor out = Tensor::zeros("histograms", DType::i64, {std::ssize(nodes) / 2, static_cast<std::int64_t>(slots), 2});
    auto* histogram = reinterpret_cast<Sums*>(out.mutable_bytes().data());
    for (std::size_t i = 0; i + 1 < nodes.size() && !abort.triggered(); i += 2, histogram += slots) {
      const RowList rows = train.routings.at(nodes[i]).rows_at(nodes[i + 1]);
      train.rows.add_histogram(rows, std::span(fixed_).subspan(nodes[i] * train.rows.size()), {histogram, slots},
                               context.resources().threads);
    }
    result.tensors.push_back(std::move(out));
  }

  void evaluate(const Payload& data, Payload& result, std::size_t floor) {
    if (const std::vector<Tree> trees = trees_of(data, "growing"); !trees.empty()) {
      for (Part& part : parts_) part.add(trees);
      built_on_->second += std::ssize(trees);
      refresh();
    }
    for (const Part& part : parts_) {
      if (floor == 1 || part.labels.counted() >= floor)
        add_scores(result, part.name, params_->metrics, part.predictions, part.labels);
      else
        result.meta[too_few_in(part.name)] = true;
    }
    // As whole numbers, the bits of magnitudes are in their order, with NaN above infinity.
    std::uint32_t gradient = 0;
    std::uint32_t hessian = 0;
    for (const Slope& slope : slopes_) {
      gradient = std::max(gradient, std::bit_cast<std::uint32_t>(std::abs(slope.gradient)));
      hessian = std::max(hessian, std::bit_cast<std::uint32_t>(std::abs(slope.hessian)));
    }
    // A maximum is one row's value. The server needs only its power of two.
    const auto size_of_bits = [](std::uint32_t bits) {
      const auto value = std::bit_cast<float>(bits);
      return value > 0 && std::isfinite(value) ? std::ldexp(1.0F, std::ilogb(value)) : value;
    };
    result.tensors.push_back(Tensor::of<float>("largest", {size_of_bits(gradient), size_of_bits(hessian)}));
  }

  std::string dataset_;
  const Params* params_ = nullptr;
  Objective objective_;
  std::map<std::string, SiteRows> sources_;
  Names sorted_columns_;
  Features sorted_;
  bool has_rare_feature_ = false;

  Edges edges_;
  /// `train` comes first.
  std::vector<Part> parts_;
  /// A hash of the bins and base scores, and how many trees the margins hold.
  std::optional<std::pair<std::int64_t, std::int64_t>> built_on_;
  std::vector<Slope> slopes_;
  std::vector<FixedSlope> fixed_;
  std::optional<std::int64_t> fixed_for_;
};

class BoostingExecutor final : public Executor {
 public:
  explicit BoostingExecutor(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a table in site.yml")), booster_(dataset_) {}

  std::optional<ReleaseKind> releases(const std::string& task) const override { return release_of(task); }

  std::string discloses(const std::string& task) const override {
    if (task == "boost.describe") return "That is the names of its columns, and sums of its labels.";
    if (task == "boost.evaluate")
      return "That is sums for the metrics of each split, and histograms of the finished model's scores.";
    if (task == "boost.histograms")
      return "A sum can be of a single row, whatever min_count is, and then shows that row's label and its bin of "
             "each column.";
    if (task == baseline_task || task == baseline_model_task)
      return "That is of trees which the site grows on its rows alone.";
    if (!task.starts_with("boost.")) return "";
    return "That shows single values of each column, whatever min_count is, and every site learns some of them.";
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    if (!task.starts_with("boost."))
      return score_model(parse_model(model_of_job(context).text(), {}), dataset_, context);
    if (task == baseline_task || task == baseline_model_task) {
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

 private:
  /// The controller's own steps, with this site as its only one. The same rows give the same trees each time.
  Payload grow_alone(std::int64_t iterations, Context& context, const AbortSignal& abort) const {
    const Params& params = params_of(context);
    const DataSpec& data = context.job().data;
    const Objective objective = params.objective_for(data);
    Booster booster(dataset_);
    Forest forest{.sites = {context.site()}};
    std::int64_t rows = 0;
    const auto answer = [&](const std::string& task, const Payload& asked) {
      if (abort.triggered()) throw Error("the task was aborted");
      Payload result = booster.answer(task, asked, context, abort);
      rows = result.samples;
      return result;
    };
    const Sites sites(answer, forest, objective);
    agree(forest, sites, params, objective, data);
    add_trees(forest, sites, {});
    for (std::int64_t done = 0; done < iterations; ++done) {
      add_trees(forest, sites, grow(forest, sites, params, std::hash<std::string>()(context.site()) + done));
      context.report_progress(static_cast<double>(done + 1) / static_cast<double>(iterations));
    }
    const std::string json = ModelWriter().write(forest, 0, objective, data, false);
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
