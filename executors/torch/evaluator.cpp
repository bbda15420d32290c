#include <muster/record_privacy.hpp>
#include <muster/scorecard.hpp>
#include <muster/torch.hpp>

#include "components.hpp"
#include "feed.hpp"
#include "loss.hpp"

namespace muster::torch_module {
namespace {

void count(Tally& tally, const at::Tensor& outputs, const Batch& batch, const DataSpec& data) {
  if (data.multilabel())
    return tally.add_findings(outputs.size(1),
                              torch_bridge::copy("", outputs.to(at::kDouble).sigmoid()).values<double>(),
                              batch.labels.values<float>(), batch.weights);
  if (batch.labels.dtype() == DType::f32)
    return tally.add_values(torch_bridge::copy("", outputs.to(at::kFloat)).values<float>(),
                            batch.labels.values<float>(), batch.weights);
  const auto labels = batch.labels.values<std::int64_t>();
  if (outputs.dim() == 2)
    tally.add_probabilities(torch_bridge::copy("", outputs.softmax(1, at::kDouble)).values<double>(), labels,
                            batch.weights);
  else
    tally.add_classes(outputs.size(1), torch_bridge::copy("", outputs.argmax(1)).values<std::int64_t>(), labels,
                      batch.weights);
}

/// A scorecard is only of rows that each have one of two classes.
void note(Predictions& predictions, const at::Tensor& outputs, const Batch& batch) {
  if (outputs.dim() != 2 || outputs.size(1) != 2 || batch.labels.dtype() != DType::i64) return;
  predictions.classes = 2;
  const Tensor chances = torch_bridge::copy("", outputs.softmax(1, at::kDouble));
  std::ranges::copy(chances.values<double>(), std::back_inserter(predictions.values));
  for (const std::int64_t label : batch.labels.values<std::int64_t>())
    predictions.labels.push_back(static_cast<float>(label));
  std::ranges::copy(batch.weights, std::back_inserter(predictions.weights));
}

class Evaluator final : public Executor, public ProtectsRecords {
 public:
  explicit Evaluator(Options& options)
      : dataset_(options.required<std::string>("dataset", "the name of a dataset in site.yml")),
        batch_size_(options.get<std::size_t>("batch_size", 128, "samples in a batch", at_least(1))),
        loss_(options) {
    if (Options* entry = options.optional_section("record_noise", "sends counts with noise that hides each record"))
      noise_.emplace(*entry, "of each evaluation");
  }

  Cover cover(const std::string& /*task*/) const override { return noise_ ? Cover::noise : Cover::none; }
  std::optional<RecordNoise> planned_noise(const std::string& task, Context& context) const override {
    if (!noise_) return std::nullopt;
    RecordNoise noise = noise_->noise();
    noise.steps = times_given(context, task);
    return noise;
  }
  void check_job(const Model* /*model*/, const JobInfo& job) const override {
    if (noise_ && job.data.problem != "auto" && job.data.problem != "classification") throw InputError(only_classes);
  }

  std::optional<ReleaseKind> releases(const std::string& task) const override { return release_of_scores(task); }

  Payload execute(const std::string& /*task*/, Payload data, Context& context, const AbortSignal& abort) override {
    const std::string split = split_to_score(data);
    const Samples samples(context, dataset_, split, data.meta);
    if (noise_ && asks_for_scorecard(context))
      throw TaskDeclined("its evaluations have noise, and a scorecard would have none");
    if (noise_) return with_noise(samples, split, data, context, abort);
    Predictions predictions{.categories = categories_in(context, dataset_, split)};
    Tally tally;
    std::size_t used = 0;
    each_output(samples, split, data, context, abort,
                [&](const at::Tensor& outputs, const Batch& batch, const Rows& rows) {
                  const auto [loss, weight] = loss_.of(outputs, batch, context.job().data);
                  tally.add_loss(loss.item<double>() * weight, weight);
                  count(tally, outputs, batch, context.job().data);
                  if (asks_for_scorecard(context)) note(predictions, outputs, batch);
                  used += loss_.counted(batch, rows, context.job().data).size();
                });
    context.set_rows_used(used);
    return with_scorecard(tally.result(static_cast<std::int64_t>(samples.size())), predictions, context);
  }

 private:
  static constexpr const char* only_classes = "record_noise scores only models that give each row one class";

  void each_output(const Samples& samples, const std::string& split, const Payload& model, Context& context,
                   const AbortSignal& abort,
                   const std::function<void(const at::Tensor& outputs, const Batch& batch, const Rows& rows)>& visit) {
    const TorchSeed seed(context.seed("torch"));
    torch_bridge::plainly([&] {
      TorchNetwork network(model, context);
      network.module().eval();
      const torch::NoGradGuard no_gradients;
      const Feed feed(samples, network, &features_[split], abort);
      feed.stream(batch_size_, [&](const Batch& batch, const Rows& rows) {
        visit(feed.forward(batch.inputs), batch, rows);
        context.report_progress(static_cast<double>(rows.back() + 1) / static_cast<double>(samples.size()));
        return !abort.triggered();
      });
    });
  }

  Payload with_noise(const Samples& samples, const std::string& split, const Payload& model, Context& context,
                     const AbortSignal& abort) {
    if (samples.size() == 0) throw TaskDeclined("it has no rows to score");
    const std::vector<double> shares = Records(context, dataset_, samples.split()).shares();
    NoisyTally tally;
    std::size_t classes = 0;
    each_output(samples, split, model, context, abort,
                [&](const at::Tensor& outputs, const Batch& batch, const Rows& rows) {
                  if (outputs.dim() != 2 || batch.labels.dtype() != DType::i64) throw FatalError(only_classes);
                  loss_.of(outputs, batch, context.job().data);  // which checks that the labels fit
                  classes = static_cast<std::size_t>(outputs.size(1));
                  const Tensor chances = torch_bridge::copy("", outputs.softmax(1, at::kDouble));
                  for (std::size_t i = 0; i < rows.size(); ++i)
                    tally.add(chances.values<double>().subspan(i * classes, classes),
                              batch.labels.values<std::int64_t>()[i], shares[rows[i]]);
                });
    context.set_rows_used(samples.size());
    return tally.result(noise_->noise(), classes, static_cast<std::int64_t>(samples.size()), context);
  }

  std::string dataset_;
  std::size_t batch_size_;
  Loss loss_;
  std::optional<NoiseTarget> noise_;
  /// By split.
  std::map<std::string, KeptFeatures> features_;
};

}  // namespace

void add_evaluator(Registry& registry) {
  registry.add<Evaluator>("torch.evaluator", "Scores the job's model, as counts and sums that the server pools.",
                          {.works_in_batches = true});
}

}  // namespace muster::torch_module
