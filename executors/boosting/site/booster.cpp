#include "booster.hpp"

#include <cmath>
#include <random>

#include <hwy/contrib/sort/vqsort.h>

#include "sums/sums.hpp"
#include "trees/packed_sums.hpp"

namespace muster::boosting {
namespace {

/// Draws the rows of each output's tree, with at least `floor` that weigh anything.
std::vector<std::uint8_t> draw_rows(const Labels& labels, std::size_t outputs, double share, const std::string& seed,
                                    std::size_t floor) {
  std::seed_seq seeds(seed.begin(), seed.end());
  std::mt19937_64 random(seeds);
  const std::size_t rows = labels.values.size();
  std::vector<std::uint8_t> kept(rows * outputs);
  for (std::uint8_t& one : kept) one = std::bernoulli_distribution(share)(random) ? 1 : 0;
  for (std::size_t first = 0; first < kept.size(); first += rows) {
    std::vector<std::size_t> spare;
    for (std::size_t row = 0; row < rows; ++row)
      if (kept[first + row] == 0 && labels.weight(row) > 0) spare.push_back(first + row);
    const std::size_t drawn = labels.counted() - spare.size();
    if (drawn < floor) std::ranges::shuffle(spare, random);
    for (std::size_t i = 0; drawn + i < floor && i < spare.size(); ++i) kept[spare[i]] = 1;
  }
  return kept;
}

}  // namespace

const Params& params_of(const Context& context) {
  const auto* controller = dynamic_cast<const ControllerWithParams*>(context.controller());
  if (controller == nullptr) throw Error("only the controller boosting can hand out the tasks boost.*");
  return controller->params();
}

Payload Booster::answer(const std::string& task, const Payload& data, Context& context, const AbortSignal& abort) {
  params_ = &params_of(context);
  // The labels were checked for the objective that they were read under.
  const Objective objective = params_->objective_for(context.job().data);
  if (!sources_.empty() && objective != objective_) throw Error("a job can have only one objective");
  objective_ = objective;
  const Labels& labels = source("train", context).labels();
  context.set_rows_used(labels.counted());
  Payload result{.kind = PayloadKind::custom, .samples = std::ssize(labels.values)};
  if (task == "boost.describe")
    describe(result, context);
  else if (task == "boost.labels")
    result.tensors.push_back(wide_sums("labels", objective_.label_sums(labels)));
  else if (task == "boost.gaps")
    list_gaps(data, result, context);
  else if (task == "boost.ranks")
    rank(data, result, context);
  else if (task != "boost.histograms" && task != "boost.evaluate")
    throw Error("boosting takes no task \"" + task + "\"");
  else if (!catch_up(data, context, abort))
    result.meta["behind"] = true;
  else if (task == "boost.histograms")
    add_histograms(data, result, context);
  else
    evaluate(data, result, context.min_count());
  return result;
}

const SiteRows& Booster::source(const std::string& split, Context& context) {
  return sources_.try_emplace(split, context, dataset_, split, objective_).first->second;
}

void Booster::describe(Payload& result, Context& context) {
  // A fault in any split shows before the first tree.
  for (const std::string& split : context.dataset(dataset_).splits()) source(split, context);
  if (const Labels& labels = source("train", context).labels();
      objective_.kind == Loss::cox && labels.events() == labels.counted())
    context.warn("has no censored row; for survival:cox, such a row's label is minus its time");
  pack(result, "columns", source("train", context).columns());
}

const Features& Booster::sorted(const Payload& data, Context& context) {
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

void Booster::list_gaps(const Payload& data, Payload& result, Context& context) {
  std::vector<std::uint8_t> gaps;
  for (const std::vector<float>& values : sorted(data, context)) gaps.push_back(values.empty() ? 1 : 0);
  result.tensors.push_back(Tensor::of("gaps", gaps));
  if (has_rare_feature_) result.meta[too_few_in("values")] = true;
}

void Booster::rank(const Payload& data, Payload& result, Context& context) {
  const Features& all = sorted(data, context);
  std::vector<std::int64_t> ranks;
  for (std::size_t feature = 0; const auto& probes : unpack<std::vector<float>>(data, "probes")) {
    const std::vector<float>& values = all.at(feature++);
    if (probes.size() > (most_ways - 1) * params_->max_bin)
      throw Error("the task has more probes than the job's max_bin calls for");
    for (const float probe : probes) ranks.push_back(std::ranges::lower_bound(values, probe) - values.begin());
  }
  result.tensors.push_back(Tensor::of("ranks", ranks));
}

std::vector<Tree> Booster::trees_of(const Payload& data, const std::string& name) const {
  std::vector<Tree> trees = unpack<Tree>(data, name);
  for (const Tree& tree : trees) check_tree(tree, edges_);
  if (trees.size() % objective_.outputs != 0) throw Error("the trees are not whole rounds");
  return trees;
}

bool Booster::catch_up(const Payload& data, Context& context, const AbortSignal& abort) {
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
  splits_.clear();
  splits_.emplace_back("train", source("train", context), columns, edges_, objective_, context);
  for (const std::string& split : context.dataset(dataset_).splits())
    if (split != "train") splits_.emplace_back(split, source(split, context), columns, edges_, objective_, context);
  for (BinnedSplit& split : splits_) {
    split.rows().start_from(base);
    for (std::size_t first = 0; first < trees.size() && !abort.triggered(); first += base.size())
      split.rows().add(std::span(trees).subspan(first, base.size()));
  }
  if (abort.triggered()) return false;
  refresh();
  built_on_ = wanted;
  return true;
}

void Booster::refresh() {
  for (BinnedSplit& split : splits_) split.rows().predict();
  largest_ = splits_.front().find_slopes();
  fixed_for_.reset();
}

void Booster::add_histograms(const Payload& data, Payload& result, Context& context) {
  BinnedSplit& train = splits_.front();
  if (const auto seed = get<std::int64_t>(data.meta, "seed"); fixed_for_ != seed) {
    train.rows().fix_slopes({get<double>(data.meta, "gradient_scale"), get<double>(data.meta, "hessian_scale")},
                            params_->subsample < 1
                                ? draw_rows(train.labels(), objective_.outputs, params_->subsample,
                                            context.site() + std::to_string(seed), context.min_count())
                                : std::vector<std::uint8_t>());
    fixed_for_ = seed;
  }
  const std::vector<Tree> trees = trees_of(data, "growing");
  if (trees.size() != objective_.outputs) throw Error("the growing trees are not one round's");
  const auto nodes = from_bytes<std::vector<NodeOfTree>>(data.at("nodes").bytes().text());
  const std::size_t count = nodes.size() * slots_of(edges_).back();
  if (get<bool>(data.meta, "packed")) {
    histograms_.resize(std::max(histograms_.size(), count));
    train.rows().find_histograms(trees, nodes, std::span(histograms_).first(count));
    result.tensors.push_back(as_bytes("packed histograms", pack_sums(std::span(histograms_).first(count))));
    return;
  }
  Tensor& words =
      result.tensors.emplace_back(Tensor::allocate("histograms", DType::i64, {static_cast<std::int64_t>(count), 2}));
  train.rows().find_histograms(trees, nodes, {reinterpret_cast<Sums*>(words.mutable_bytes().data()), count});
}

void Booster::evaluate(const Payload& data, Payload& result, std::size_t floor) {
  if (const std::vector<Tree> trees = trees_of(data, "growing"); !trees.empty()) {
    if (trees.size() != objective_.outputs) throw Error("the new trees are not one round's");
    // A device may fail halfway, and the margins are then of no known trees.
    auto position = *std::exchange(built_on_, std::nullopt);
    for (BinnedSplit& split : splits_) split.rows().add(trees);
    refresh();
    position.second += std::ssize(trees);
    built_on_ = position;
  }
  // With no tree, a loss would give away the site's sum of labels, and nobody needs it.
  if (built_on_->second > 0)
    for (BinnedSplit& split : splits_) split.report(result, params_->metrics, floor);
  // A maximum is one row's value. The server needs only its power of two.
  const auto size_of = [](float value) {
    return value > 0 && std::isfinite(value) ? std::ldexp(1.0F, std::ilogb(value)) : value;
  };
  result.tensors.push_back(Tensor::of<float>("largest", {size_of(largest_.gradient), size_of(largest_.hessian)}));
}

}  // namespace muster::boosting
