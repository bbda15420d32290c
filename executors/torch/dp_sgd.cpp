#include "dp_sgd.hpp"

#include <deque>

namespace muster::torch_module {
namespace {

/// A piece of a batch holds about this many values, which is 16 MB.
constexpr std::size_t piece_values = 4'000'000;

}  // namespace

DpSgd::DpSgd(Options& options)
    : clip_(
          options.required<double>("clip", "the largest L2 norm of one record's gradient", {.min = 1e-6, .max = 1e12})),
      target_(options, "of all of the job's rounds", true),
      sample_rate_(options.optional<double>("sample_rate", "the share of the records in a step, in place of batch_size",
                                            {.min = 1e-9, .max = 1})) {}

double DpSgd::rate(std::size_t batch_size, std::size_t records) const {
  return sample_rate_.value_or(std::min(static_cast<double>(batch_size) / static_cast<double>(records), 1.0));
}

RecordNoise DpSgd::noise(double rate, std::int64_t steps, std::int64_t rounds) const {
  RecordNoise noise = target_.noise(rate, steps * rounds);
  noise.steps = steps;
  return noise;
}

void DpSgd::each_gradient(const Work& work, ClippedSum& sum, Context& context, const AbortSignal& abort,
                          const std::function<void()>& use) {
  if (context.get("attack.label_flip") || context.get("attack.corrupt_input"))
    throw FatalError("dp_sgd goes with no attack on the training data");
  if (adds_noise())
    charge_records(context, work.noise);
  else
    context.warn("has dp_sgd with a noise_multiplier of 0, which only clips and protects no record");
  const Records& records = work.records;
  const auto length_of = [&](std::size_t record) { return records.rows_of(record).size(); };
  Augmentation augmentation = work.augmentation;
  for (std::int64_t step = 1; step <= work.noise.steps; ++step) {
    sum.begin(clip_, work.noise.multiplier, work.noise.rate * static_cast<double>(records.size()), context);
    std::vector<std::size_t> drawn = records.draw(work.noise.rate, context);
    // The records of one piece have equally many rows, so that they stack.
    std::ranges::stable_sort(drawn, {}, length_of);
    std::deque<std::int64_t> coming;
    auto next = drawn.begin();
    const auto next_piece = [&] {
      Rows rows;
      const auto first = next;
      for (; next != drawn.end() && rows.size() < piece_rows_ && length_of(*next) == length_of(*first); ++next)
        std::ranges::copy(records.rows_of(*next), std::back_inserter(rows));
      coming.push_back(next - first);
      return rows;
    };
    const auto add_piece = [&](const Batch& batch, const Rows& rows) {
      const at::Tensor loss = work.loss.sum_of_rows(work.feed.forward(batch.inputs), batch, context.job().data);
      const auto held = static_cast<std::size_t>(sum.add(loss, coming.front())) + batch.inputs.size();
      coming.pop_front();
      piece_rows_ = std::max<std::size_t>(piece_values * rows.size() / held, 1);
      return !abort.triggered();
    };
    if (augmentation.any()) augmentation.seed = secret_seed(context);
    work.feed.stream(next_piece, add_piece, augmentation);
    sum.finish();
    use();
    context.report_progress(static_cast<double>(step) / static_cast<double>(work.noise.steps));
    if (abort.triggered()) return;
  }
}

std::uint64_t secret_seed(const Context& context) {
  std::uint64_t seed = 0;
  context.secure_random(std::as_writable_bytes(std::span(&seed, 1)));
  return seed;
}

}  // namespace muster::torch_module
