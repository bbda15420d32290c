// A logistic model with a row of weights for each merchant. A bank sees few of all merchants in a day, so it sends only
// their rows.

#include <array>
#include <cmath>
#include <map>
#include <random>

#include <muster/plugin.hpp>

namespace {

/// A merchant's weights: one by itself, and one for the size of a payment.
using Weights = std::array<float, 2>;
constexpr std::int64_t width = std::tuple_size_v<Weights>;

struct Payment {
  std::int64_t merchant;
  Weights inputs;
  std::int64_t fraud;

  double risk(std::span<const float> weights) const {
    return 1 / (1 + std::exp(-((weights[0] * inputs[0]) + (weights[1] * inputs[1]))));
  }
};

/// A DataError's message may go to the server, so it has no value from the file.
std::vector<Payment> read_payments(const muster::Split& split, std::int64_t merchants) {
  const std::vector<std::string> columns = split.columns();
  const auto place_of = [&](const std::string& name) {
    const auto found = std::ranges::find(columns, name);
    if (found == columns.end()) throw muster::DataError("payments", "there is no column " + name);
    return found - columns.begin();
  };
  const auto merchant_column = place_of("merchant");
  const auto amount_column = place_of("amount");
  std::vector<Payment> payments;
  for (std::int64_t row = 0; std::cmp_less(row, split.size()); ++row) {
    const muster::Batch batch = split.read({&row, 1});
    const float merchant = batch.inputs.values<float>()[merchant_column];
    const float amount = batch.inputs.values<float>()[amount_column];
    const bool fits = merchant >= 0 && merchant < static_cast<float>(merchants) && amount > 0;
    if (!fits)
      throw muster::DataError("payment " + split.id(row),
                              "a merchant is not in the table, or an amount is not above 0");
    payments.push_back({std::lround(merchant), {1, std::log10(amount / 50)}, batch.labels.values<std::int64_t>()[0]});
  }
  return payments;
}

/// Trains the table by one pass of Adagrad, and scores it.
class Merchants final : public muster::Executor {
 public:
  explicit Merchants(muster::Options& options)
      : dataset_(options.required<std::string>("dataset", "a table in site.yml, with the columns merchant and amount")),
        rate_(options.get("lr", 0.3F, "the learning rate", muster::above(0))) {}

  muster::Payload execute(const std::string& task, muster::Payload model, muster::Context& context,
                          const muster::AbortSignal& abort) override {
    const muster::Tensor& table = model.tensors.at(0);
    if (table.shape().size() != 2 || table.shape()[1] != width) throw muster::Error("the model must have a width of 2");
    const std::string split = task == "evaluate" ? muster::get<std::string>(model.meta, "split") : "train";
    const auto payments =
        read_payments(muster::open_split(context, dataset_, split, context.job().data), table.shape()[0]);
    return task == "evaluate" ? score(table, payments) : train(table, payments, context, abort);
  }

 private:
  muster::Payload train(const muster::Tensor& table, const std::vector<Payment>& payments, muster::Context& context,
                        const muster::AbortSignal& abort) const {
    std::map<std::int64_t, std::vector<Payment>> by_merchant;
    for (const Payment& payment : payments) by_merchant[payment.merchant].push_back(payment);
    // A row of the result must not come from fewer payments than the site's floor.
    std::erase_if(by_merchant, [&](const auto& entry) { return entry.second.size() < context.min_count(); });

    // Adagrad's sums are saved state, rather than a member, so that a crash or a retry changes nothing.
    muster::Payload state =
        context.load_state("fraud.squares")
            .value_or(
                muster::Payload{.tensors = {muster::Tensor::zeros("squares", muster::DType::f32, {table.shape()[0]})}});
    const std::span<float> squares = state.tensors[0].mutable_values<float>();
    std::vector<std::int64_t> rows;
    muster::Tensor changes = muster::Tensor::zeros(table.name(), muster::DType::f32, {std::ssize(by_merchant), width});
    for (const auto& [merchant, own] : by_merchant) {
      if (abort.triggered()) return {};
      const auto before = table.values<float>().subspan(merchant * width, width);
      const Weights after = fit({before[0], before[1]}, own, squares[merchant]);
      std::ranges::transform(after, before, changes.mutable_values<float>().subspan(rows.size() * width).begin(),
                             std::minus());
      rows.push_back(merchant);
      context.report_progress(static_cast<double>(rows.size()) / static_cast<double>(by_merchant.size()));
    }
    context.save_state("fraud.squares", std::move(state));
    context.report_stat("merchants", std::ssize(rows));

    muster::Payload result{.samples = std::ssize(payments)};
    muster::add_rows(result, changes, std::move(rows));
    return result;
  }

  Weights fit(Weights weights, const std::vector<Payment>& payments, float& squares) const {
    for (const Payment& payment : payments) {
      const auto error = static_cast<float>(payment.risk(weights) - static_cast<double>(payment.fraud));
      squares += error * error;
      for (std::size_t i = 0; i < weights.size(); ++i)
        weights.at(i) -= rate_ * error * payment.inputs.at(i) / std::sqrt(squares + 1e-8F);
    }
    return weights;
  }

  static muster::Payload score(const muster::Tensor& table, const std::vector<Payment>& payments) {
    muster::Tally tally;
    for (const Payment& payment : payments) {
      const double risk = payment.risk(table.values<float>().subspan(payment.merchant * width, width));
      tally.add_probabilities(std::array{1 - risk, risk}, {&payment.fraud, 1});
      tally.add_loss(-std::log(std::max(payment.fraud == 1 ? risk : 1 - risk, 1e-12)), 1);
    }
    return tally.result(std::ssize(payments));
  }

  std::string dataset_;
  float rate_;
};

/// Rounds each change up or down to a multiple of `step`, which blurs its last digits and is right on average. The
/// chance comes from the site's key, so a retry gives the same bytes, and the server cannot work it out from the job's
/// seed. It is no guarantee of privacy: gaussian_dp is.
class RandomRounding final : public muster::Filter {
 public:
  explicit RandomRounding(muster::Options& options)
      : step_(options.get("step", 0.001F, "changes become multiples of this", muster::above(0))),
        key_(options.secret("key", "the site's own, of at least 16 characters")) {
    if (key_ && key_->size() < 16) options.reject("key", "the key must have at least 16 characters");
  }

  bool works_at(muster::FilterPoint point) const override { return point == muster::FilterPoint::result_leaving_site; }
  bool takes_sparse() const override { return true; }

  muster::Payload process(muster::Payload result, muster::Context& context) override {
    if (result.kind == muster::PayloadKind::weights)
      result = muster::to_difference(*context.task_data(), std::move(result));
    if (result.kind != muster::PayloadKind::weight_diff && result.kind != muster::PayloadKind::sparse_diff)
      return result;
    const std::string source = key_.value_or("") + std::to_string(context.seed("fraud.round"));
    std::seed_seq seed(source.begin(), source.end());
    std::mt19937 random(seed);
    for (muster::Tensor& tensor : result.tensors)
      for (float& value : tensor.mutable_values<float>())
        value = step_ * std::floor((value / step_) + (static_cast<float>(random() >> 8U) * 0x1p-24F));
    return result;
  }

 private:
  float step_;
  std::optional<std::string> key_;
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Merchants>("fraud.merchants", "Trains and scores a row of weights for each merchant.");
  registry.add<RandomRounding>("fraud.round", "Rounds an update at random, by the site's own key.");
}
