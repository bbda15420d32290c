#include <numeric>
#include <set>

#include <fmt/format.h>
#include <torch/optim/optimizer.h>

#include <muster/schedule.hpp>
#include <muster/text.hpp>
#include <muster/torch.hpp>

#include "components.hpp"
#include "deck.hpp"
#include "dp_sgd.hpp"
#include "drift.hpp"
#include "optimizer.hpp"
#include "poison.hpp"

namespace muster::torch_module {
namespace {

using Names = std::vector<std::string>;

constexpr std::size_t usual_batch_size = 64;
constexpr std::int64_t steps_between_reports = 50;

/// Returns the parameters that are left to train, with tied ones once.
Parameters freeze(torch::nn::Module& module, const Names& patterns, const JobInfo& job) {
  const auto all = module.named_parameters();
  for (const auto& parameter : all)
    if (matches_any(job.frozen, parameter.key())) parameter.value().set_requires_grad(false);
  for (const std::string& pattern : patterns) {
    bool fits = false;
    for (const auto& parameter : all) {
      if (!matches_any({pattern, pattern + ".*"}, parameter.key())) continue;
      parameter.value().set_requires_grad(false);
      fits = true;
    }
    if (!fits) throw Error(fmt::format("freeze: \"{}\" fits no parameter{}", pattern, suggest(pattern, all.keys())));
  }
  // A frozen BatchNorm keeps its statistics too.
  for (const auto& layer : module.modules(false))
    if (!layer->buffers(false).empty() && !layer->parameters().empty() &&
        std::ranges::none_of(layer->parameters(), &at::Tensor::requires_grad))
      layer->eval();
  Parameters left;
  std::set<const void*> seen;
  for (const auto& [name, values] : all.pairs())
    if (values.requires_grad() && seen.insert(values.unsafeGetTensorImpl()).second) left.emplace_back(name, values);
  if (left.empty()) throw Error("the model has no parameter left to train");
  return left;
}

/// The mean loss of some batches, and how many different rows it comes from.
struct LossWindow {
  explicit LossWindow(std::size_t split_size) : rows(split_size) {}

  void add(double sum, double weight, const Rows& counted) {
    tally.add_loss(sum, weight);
    rows.add(counted);
  }
  double mean() const { return tally.metrics()["loss"]; }

  Tally tally;
  RowCount rows;
};

/// Nothing if the rows have no weights.
std::optional<double> total_weight(const Samples& samples) {
  if (const std::int64_t first = 0; samples.read({&first, 1}).weights.empty()) return std::nullopt;
  double total = 0;
  samples.stream(samples.split().decodes() ? 1 : 1024, [&](const Batch& batch, const Rows&) {
    total = std::accumulate(batch.weights.begin(), batch.weights.end(), total);
    return true;
  });
  return total;
}

class Trainer final : public Executor, public ProtectsRecords {
 public:
  explicit Trainer(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a dataset in site.yml")),
        epochs_(options.optional<int>("epochs", "passes over the train split in a round; by default 1", at_least(1))),
        steps_(options.optional<std::int64_t>("steps", "batches in a round, in place of epochs", at_least(1))),
        batch_size_(
            options.get<std::size_t>("batch_size", usual_batch_size, "samples in a batch", {.min = 1, .max = 1e9})),
        shuffle_(options.get("shuffle", true, "draws a new order for each epoch")),
        loss_(options),
        optimizer_(options.section(
            "optimizer", "takes the steps; it starts afresh in each round, unless keep_optimizer says otherwise")),
        keeps_optimizer_(options.optional<bool>("keep_optimizer", "carries the optimizer's moments from round to round")
                             .value_or(false)),
        schedule_(options),
        augmentation_(Augmentation::read(options.section("augment", "random changes to training images"))),
        frozen_(options.get<Names>("freeze", {}, "layers or parameters that are not trained, as names or globs")),
        proximal_(options.get("fedprox", 0.0, "FedProx's mu, which pulls towards the global model", at_least(0))),
        send_(options.choice("send", {"weights", "diff", "gradient"},
                             "the new model, its change, or one batch's gradient for a server optimizer")) {
    if (epochs_ && steps_) options.reject("steps", "give \"epochs\" or \"steps\", not both");
    if (send_ == "gradient" && (epochs_ || steps_.value_or(1) != 1))
      options.reject("send", "\"send: gradient\" takes one batch, so it goes with neither \"epochs\" nor \"steps\"");
    if (Options* entry = options.optional_section("dp_sgd", "trains with differential privacy for each record"))
      private_.emplace(*entry);
    if (private_ && private_->has_sample_rate() && batch_size_ != usual_batch_size)
      options.reject("batch_size", "give \"batch_size\" or dp_sgd's \"sample_rate\", not both");
  }

  std::optional<ReleaseKind> releases(const std::string& /*task*/) const override { return ReleaseKind::update; }
  std::optional<std::size_t> most_rows() const override {
    if (private_ || (!steps_ && send_ != "gradient")) return std::nullopt;
    return static_cast<std::size_t>(std::min<std::int64_t>(steps_.value_or(1), 1'000'000'000)) * batch_size_;
  }

  Cover cover(const std::string& /*task*/) const override {
    return private_ && private_->adds_noise() ? Cover::noise : Cover::none;
  }

  std::optional<RecordNoise> planned_noise(const std::string& task, Context& context) const override {
    const auto records = cover(task) == Cover::noise ? records_at(context) : std::nullopt;
    if (!records) return std::nullopt;
    RecordNoise noise = noise_of_round(*records, task, context);
    noise.steps *= times_given(context, task);
    return noise;
  }

  std::string check_site(Context& context) override {
    const auto records = private_ ? records_at(context) : std::nullopt;
    return records ? fmt::format("dp_sgd finds {} records in {} rows", records->size(), records->shares().size()) : "";
  }

  void check_job(const Model* model, const JobInfo& job) const override {
    const auto* network = dynamic_cast<const TorchModel*>(model);
    if (!private_ || network == nullptr) return;
    if (network->runs_job_code())
      throw InputError(
          "dp_sgd cannot tell whether a TorchScript model mixes records; use a built-in model, or a script with "
          "muster.client.opacus");
    const TorchSeed seed(0);
    try {
      const auto module = torch_bridge::plainly([&] { return network->build(job.data).ptr(); });
      const ClippedSum trial(*module, freeze(*module, frozen_, job));
    } catch (const Error& error) {
      throw InputError(error.what());
    }
  }

  Payload execute(const std::string& task, Payload data, Context& context, const AbortSignal& abort) override {
    if (send_ == "gradient" && !data.meta.contains("server_optimizer"))
      throw Error("\"send: gradient\" needs the controller to have a server_optimizer, which takes the step");
    const Samples samples(context, dataset_, "train", data.meta);
    if (samples.size() == 0) return {.tensors = std::move(data.tensors), .samples = 0};
    const TorchSeed seed(private_ ? secret_seed(context) : context.seed("torch"));
    Payload result = torch_bridge::plainly([&] { return train(task, samples, data, context, abort); });
    result.samples = static_cast<std::int64_t>(samples.size());
    if (!weighed_ && !private_ && !abort.triggered()) {
      weight_ = total_weight(samples);
      weighed_ = true;
    }
    result.weight = weight_;
    return result;
  }

 private:
  /// Nothing at a site that only scores models.
  std::optional<Records> records_at(Context& context) const {
    if (std::ranges::count(context.dataset(dataset_).splits(), "train") == 0) return std::nullopt;
    return Records(context, dataset_, open_split(context, dataset_, "train", context.job().data));
  }

  std::int64_t steps_in_round(std::int64_t batches_in_epoch) const {
    return send_ == "gradient" ? 1 : steps_.value_or(epochs_.value_or(1) * batches_in_epoch);
  }

  RecordNoise noise_of_round(const Records& records, const std::string& task, const Context& context) const {
    const double rate = private_->rate(batch_size_, records.size());
    return private_->noise(rate, steps_in_round(std::llround(std::ceil((1 / rate) - 1e-6))),
                           times_given(context, task));
  }

  Payload train(const std::string& task, const Samples& samples, const Payload& data, Context& context,
                const AbortSignal& abort) {
    TorchNetwork network(data, context);
    network.module().train();
    const Parameters parameters = freeze(network.module(), frozen_, context.job());
    std::vector<at::Tensor> trained;
    std::vector<at::Tensor> anchors;
    for (const auto& [name, values] : parameters) {
      trained.push_back(values);
      if (proximal_ > 0) anchors.push_back(values.detach().clone());
    }
    const double rate = schedule_.rate(optimizer_.rate(), context.task());
    const auto optimizer = optimizer_.make(trained, rate);
    const std::string moments_key = fmt::format("optimizer {}", context.task().controller);
    if (const auto moments = keeps_optimizer_ ? context.load_state(moments_key) : std::nullopt)
      optimizer_.restore(*optimizer, parameters, *moments);
    Drift drift(parameters, data, network, context);

    const Feed feed(samples, network, augmentation_.any() ? nullptr : &features_, abort);
    const auto step = [&] {
      if (send_ == "gradient") return;
      for (std::size_t i = 0; i < anchors.size(); ++i)
        if (trained[i].grad().defined()) trained[i].grad().add_(trained[i].detach() - anchors[i], proximal_);
      optimizer->step();
      drift.correct(rate);
    };
    Metrics metrics;
    if (private_) {
      // The loss would have no noise, and how many rows were drawn is a secret.
      if (!records_) records_.emplace(context, dataset_, samples.split());
      context.set_rows_used(samples.size());
      ClippedSum sum(network.module(), parameters);
      private_->each_gradient({feed, *records_, loss_, augmentation_, noise_of_round(*records_, task, context)}, sum,
                              context, abort, step);
    } else {
      metrics["loss"] = each_gradient(samples, feed, network, trained, context, abort, step);
    }
    if (keeps_optimizer_) context.save_state(moments_key, optimizer_.moments(*optimizer, parameters));
    Payload result = apply_update(apply_update(data, {.tensors = torch_bridge::state_dict(network.module())}),
                                  drift.finish(context));
    result = {.tensors = std::move(result.tensors), .metrics = std::move(metrics)};
    if (send_ != "weights") result = to_difference(data, std::move(result));
    if (send_ == "gradient") put_gradients(network.module(), result);
    return result;
  }

  /// Calls `use` with each batch's gradients in place. Returns the mean loss of the last epoch's worth of batches, or
  /// of all if those have fewer rows than the site's floor.
  double each_gradient(const Samples& samples, const Feed& feed, TorchNetwork& network,
                       const std::vector<at::Tensor>& trained, Context& context, const AbortSignal& abort,
                       const std::function<void()>& use) const {
    Deck deck(samples.size(), batch_size_, !network.module().buffers().empty(),
              shuffle_ ? std::optional(context.seed("order")) : std::nullopt);
    const std::int64_t steps = steps_in_round(deck.batches_in_epoch());
    Augmentation augmentation = augmentation_;
    augmentation.seed = context.seed("augment");
    Poison poison(context);
    LossWindow whole(samples.size());
    LossWindow last_epoch(samples.size());
    LossWindow lately(samples.size());
    // The curve goes on from round to round.
    const std::int64_t earlier_steps = std::max(context.task().round - 1, 0) * steps;
    std::int64_t dealt = 0;
    std::int64_t done = 0;
    const auto learn = [&](const Batch& batch, const Rows& rows) {
      const at::Tensor outputs = feed.forward(poison.inputs(batch));
      const Batch labelled = poison.labels(batch, outputs);
      const auto [loss, weight] = loss_.of(outputs, labelled, context.job().data);
      for (const at::Tensor& parameter : trained) parameter.mutable_grad().reset();
      loss.backward();
      use();
      const double sum = loss.item<double>() * weight;
      const Rows counted = loss_.counted(labelled, rows, context.job().data);
      whole.add(sum, weight, counted);
      lately.add(sum, weight, counted);
      if (++done > steps - deck.batches_in_epoch()) last_epoch.add(sum, weight, counted);
      if (done % steps_between_reports == 0 && lately.rows.count() >= context.min_count()) {
        context.set_rows_used(whole.rows.count());
        context.report_metric("loss", std::exchange(lately, LossWindow(samples.size())).mean(), earlier_steps + done);
      }
      context.report_progress(static_cast<double>(done) / static_cast<double>(steps));
      return !abort.triggered();
    };
    feed.stream([&] { return dealt++ < steps ? deck.deal() : Rows(); }, learn, augmentation);
    context.set_rows_used(whole.rows.count());
    return (last_epoch.rows.count() >= context.min_count() ? last_epoch : whole).mean();
  }

  /// A server optimizer takes the negated update for its gradient.
  static void put_gradients(const torch::nn::Module& module, Payload& difference) {
    const auto parameters = module.named_parameters();
    for (Tensor& tensor : difference.tensors)
      if (const at::Tensor* values = parameters.find(tensor.name()); values != nullptr && values->grad().defined())
        tensor = torch_bridge::copy(tensor.name(), -values->grad());
  }

  std::string dataset_;
  std::optional<int> epochs_;
  std::optional<std::int64_t> steps_;
  std::size_t batch_size_;
  bool shuffle_;
  Loss loss_;
  Optimizer optimizer_;
  bool keeps_optimizer_;
  Schedule schedule_;
  Augmentation augmentation_;
  Names frozen_;
  double proximal_;
  std::string send_;
  std::optional<DpSgd> private_;
  /// Of the whole split, which stays open for as long as this executor lives.
  std::optional<double> weight_;
  bool weighed_ = false;
  std::optional<Records> records_;
  KeptFeatures features_;
};

}  // namespace

void add_trainer(Registry& registry) {
  registry.add<Trainer>("torch.trainer", "Trains the job's model for classification, regression or segmentation.",
                        {.works_in_batches = true});
}

}  // namespace muster::torch_module
