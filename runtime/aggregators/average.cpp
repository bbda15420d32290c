#include <fmt/format.h>

#include <muster/parallel.hpp>

#include "robust_rule.hpp"
#include "value_reader.hpp"

namespace muster::aggregators {
namespace {

/// Sums of this many values, and one site's block of them, stay in the processor's cache.
constexpr std::size_t block_values = 16384;
/// How many values, over all sites, make a share of the work that is worth a thread.
constexpr std::size_t share_values = std::size_t{4} << 20U;

/// One site's tensor.
struct Term {
  const Tensor* tensor;
  /// Integer tensors are counters, and go by `samples` rather than by `weight`.
  std::int64_t samples;
  double weight;
  bool is_difference;
  std::size_t site;
};

/// One tensor of the model, and all that was sent for it.
struct Mean {
  const Tensor* base;
  std::vector<Term> terms;
  Tensor* out;
};

struct Span {
  const Mean* mean;
  std::size_t first;
  std::size_t count;
};

/// Averages blocks, with buffers that it keeps from one to the next.
class BlockAverager {
 public:
  /// Adds the squared norm of each site's update to `squares`.
  void average(const Span& block, std::span<double> squares) {
    if (block.mean->base->dtype() == DType::f32)
      average_floating(block, squares, floats_);
    else if (is_floating(block.mean->base->dtype()))
      average_floating(block, squares, doubles_);
    else
      average_integers(block);
  }

 private:
  template <class T>
  void average_floating(const Span& block, std::span<double> squares, std::array<ValueReader<T>, 2>& readers) {
    sums_.assign(block.count, 0);
    const auto base = readers[0].read(*block.mean->base, block.first, block.count);
    double total = 0;
    double from_differences = 0;
    for (const Term& term : block.mean->terms) {
      const double weight = term.weight;
      const auto values = readers[1].read(*term.tensor, block.first, block.count);
      add_weighted(sums_, values, weight);
      squares[term.site] += squared_distance(values, term.is_difference ? std::span<const T>() : base);
      total += weight;
      if (term.is_difference) from_differences += weight;
    }
    if (from_differences > 0) add_weighted(sums_, base, from_differences);
    for (double& sum : sums_) sum /= total;
    block.mean->out->write(block.first, sums_);
  }

  /// Exact, since an i64 counter can be too large for a double to hold.
  void average_integers(const Span& block) {
    __extension__ using Wide = __int128;
    std::vector<Wide> sums(block.count);
    std::vector<std::int64_t> values(block.count);
    const bool is_u64 = block.mean->base->dtype() == DType::u64;
    Wide total = 0;
    for (const Term& term : block.mean->terms) {
      term.tensor->read(block.first, values);
      for (std::size_t i = 0; i < values.size(); ++i)
        sums[i] += (is_u64 ? Wide{static_cast<std::uint64_t>(values[i])} : Wide{values[i]}) * term.samples;
      total += term.samples;
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Wide remainder = ((sums[i] % total) + total) % total;
      const Wide floor = (sums[i] - remainder) / total;
      const bool up = 2 * remainder > total || (2 * remainder == total && floor % 2 != 0);
      values[i] = static_cast<std::int64_t>(up ? floor + 1 : floor);
    }
    block.mean->out->write(block.first, values);
  }

  std::vector<double> sums_;
  /// For the model, and for a result.
  std::array<ValueReader<float>, 2> floats_;
  std::array<ValueReader<double>, 2> doubles_;
};

std::vector<std::vector<Span>> share_out(const std::vector<Mean>& means) {
  std::vector<std::vector<Span>> shares(1);
  std::size_t load = 0;
  for (const Mean& mean : means) {
    for (std::size_t first = 0; first < mean.base->size() && !mean.terms.empty(); first += block_values) {
      if (load >= share_values) {
        shares.emplace_back();
        load = 0;
      }
      shares.back().push_back({&mean, first, std::min(block_values, mean.base->size() - first)});
      load += shares.back().back().count * mean.terms.size();
    }
  }
  return shares;
}

/// Results in a row whose tensors are one mean, from an edge or from secure aggregation, are read once.
bool share_tensors(const Payload& a, const Payload& b) {
  return !a.tensors.empty() && a.kind == b.kind &&
         std::ranges::equal(a.tensors, b.tensors, [](const Tensor& x, const Tensor& y) {
           return x.bytes().same_as(y.bytes()) && x.name() == y.name();
         });
}

class Average : public Aggregator {
 public:
  bool needs_only_mean() const override { return true; }
  bool takes_wide_model() const override { return true; }

  Payload aggregate(const Payload& model, const std::vector<Result>& results, Context& context) override {
    Payload next = model;
    std::vector<Mean> means;
    std::map<std::string_view, std::size_t> place;
    for (std::size_t i = 0; i < model.tensors.size(); ++i) {
      means.push_back({.base = &model.tensors[i], .out = &next.tensors[i]});
      place.emplace(model.tensors[i].name(), i);
    }
    std::int64_t samples = 0;
    std::vector<bool> alone(results.size(), true);
    for (const Result& result : results) {
      const Payload& payload = result.payload;
      const auto site = static_cast<std::size_t>(&result - results.data());
      const bool repeats = site > 0 && share_tensors(payload, results[site - 1].payload);
      if (repeats) alone[site] = alone[site - 1] = false;
      if (payload.samples < 1 || __builtin_add_overflow(samples, payload.samples, &samples))
        throw RoundFailed(
            fmt::format("{} claims {} samples, which cannot weigh its result", result.site, payload.samples));
      for (const Tensor& tensor : payload.tensors) {
        const auto found = place.find(tensor.name());
        if (found == place.end() || tensor.shape() != means[found->second].base->shape())
          throw RoundFailed(fmt::format("tensor \"{}\" of {} does not fit the model", tensor.name(), result.site));
        std::vector<Term>& terms = means[found->second].terms;
        if (!repeats) terms.push_back({&tensor, 0, 0, payload.kind == PayloadKind::weight_diff, site});
        terms.back().samples += payload.samples;
        terms.back().weight += payload.weight_in_mean();
      }
    }
    for (const Mean& mean : means)
      if (!mean.terms.empty()) *mean.out = Tensor::allocate(mean.base->name(), mean.base->dtype(), mean.base->shape());

    const auto shares = share_out(means);
    std::vector squares(shares.size(), std::vector<double>(results.size()));
    parallel_for(shares.size(), [&](std::size_t share) {
      BlockAverager averager;
      for (const Span& block : shares[share]) averager.average(block, squares[share]);
    });
    for (const auto& more : std::span(squares).subspan(1)) add_weighted<double>(squares[0], more, 1);
    for (std::size_t i = 0; i < results.size(); ++i)
      if (alone[i]) context.annotate(results[i].site, "norm", std::sqrt(squares[0][i]));
    for (const Mean& mean : means)
      if (!mean.terms.empty() && !mean.out->finite())
        throw RoundFailed(fmt::format("the average of tensor \"{}\" is not finite in {}", mean.out->name(),
                                      to_string(mean.out->dtype())));
    return next;
  }
};

class AlphaFed final : public Average {
 public:
  explicit AlphaFed(Options& options) {
    const char* help = "the share of a participant's own model in its next; or one for each, by name";
    if (!options.is_mapping("alpha")) {
      alpha_ = options.get("alpha", alpha_, help, shares);
      return;
    }
    Options& by_name = options.section("alpha", help);
    for (const std::string& name : by_name.keys()) {
      alphas_[name] = by_name.required<double>(name, "its share", shares);
      by_name.names_sites(name, {name});
    }
  }

  bool is_personal() const override { return true; }

  void personalize(std::vector<Result>& participants, Context& context) override {
    for (const auto& [name, alpha] : alphas_)
      if (context.task().round == 1 && std::ranges::count(participants, name, &Result::site) == 0)
        context.log(LogLevel::warning, "alpha names " + name + ", which is no participant of this round");
    if (participants.size() < 2) return;
    double total = 0;
    std::map<std::string, std::vector<Tensor*>> columns;
    for (Result& one : participants) {
      total += one.payload.weight_in_mean();
      for (Tensor& tensor : one.payload.tensors) columns[tensor.name()].push_back(&tensor);
    }
    for (const auto& [name, tensors] : columns)
      for (std::size_t first = 0; first < tensors.front()->size(); first += block_values)
        blend(participants, tensors, first, total);
  }

 private:
  static constexpr Range shares{.min = 0, .max = 1};

  void blend(const std::vector<Result>& participants, const std::vector<Tensor*>& tensors, std::size_t first,
             double total) const {
    std::vector<double> sums(std::min(block_values, tensors.front()->size() - first));
    std::vector<double> values(sums.size());
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      tensors[i]->read(first, values);
      add_weighted<double>(sums, values, participants[i].payload.weight_in_mean());
    }
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const double own = participants[i].payload.weight_in_mean();
      const double alpha = alphas_.contains(participants[i].site) ? alphas_.at(participants[i].site) : alpha_;
      tensors[i]->read(first, values);
      std::ranges::transform(values, sums, values.begin(), [&](double value, double sum) {
        return std::isinf(sum) ? value : (alpha * value) + ((1 - alpha) * (sum - (own * value)) / (total - own));
      });
      tensors[i]->write(first, values);
    }
  }

  double alpha_ = 0.9;
  std::map<std::string, double> alphas_;
};

}  // namespace

void add_average(Registry& registry) {
  registry.add<AlphaFed>("alpha_fed",
                         "Gives each edge, or each site that has none, its own blend of its model and the others'.");
  registry.add<Average>("average", "The mean of the sites' models, weighted by their rows, or by those rows' weights.",
                        {.averages_at_edges = true});
}

}  // namespace muster::aggregators
