// A kind of task that Muster knows nothing of: how many rows, over all sites, have a first column above a limit.
// The server learns only the total. A test builds this against an installation, as a user would.

#include <muster/plugin.hpp>

namespace {

class Count final : public muster::Executor {
 public:
  explicit Count(muster::Options& options)
      : registry_(options.required<std::string>("registry", "a table in site.yml")),
        above_(options.get("above", 0.0F, "the limit")) {
    options.retunable("above");
  }

  std::vector<std::string> datasets() const override { return {registry_}; }
  std::optional<muster::ReleaseKind> releases(const std::string& /*task*/) const override {
    return muster::ReleaseKind::sum;
  }

  void on_event(muster::Event event, muster::Context& context) override {
    if (event == muster::Event::start_run) context.log(muster::LogLevel::info, "the census begins");
  }

  muster::Payload execute(const std::string& /*task*/, muster::Payload /*data*/, muster::Context& context,
                          const muster::AbortSignal& /*abort*/) override {
    const muster::Split& rows = context.dataset(registry_).open("train", context.job().data);
    std::int64_t count = 0;
    for (std::int64_t row = 0; std::cmp_less(row, rows.size()); ++row)
      count += rows.read({&row, 1}).inputs.values<float>()[0] > above_ ? 1 : 0;
    return {.kind = muster::PayloadKind::custom,
            .tensors = {muster::Tensor::of<std::int64_t>("count", {count})},
            .samples = static_cast<std::int64_t>(rows.size())};
  }

 private:
  std::string registry_;
  float above_;
};

class Total final : public muster::Controller {
 public:
  explicit Total(muster::Options& options)
      : rounds_(options.get("rounds", 1, "how often to count")), secure_(muster::SecureAggregation::read(options)) {
    if (!secure_) options.reject("secure_aggregation", "a census needs secure_aggregation");
  }

  int rounds() const override { return rounds_; }
  bool needs_model() const override { return false; }
  std::vector<std::string> tasks() const override { return {"count"}; }
  muster::TaskTraits task_traits(const std::string& /*task*/) const override {
    return {.release = muster::ReleaseKind::sum};
  }

  void run_round(muster::Round& round) override {
    muster::Outcome outcome =
        round.broadcast({.name = "count", .data = {.kind = muster::PayloadKind::custom}, .masked = true});
    outcome.require_ok();
    round.unmask(outcome, secure_->threshold, {});
    const std::int64_t total = outcome.results.front().payload.at("count").values<std::int64_t>()[0];
    round.record("census", {{"total", static_cast<double>(total)}});
  }

 private:
  int rounds_;
  std::optional<muster::SecureAggregation> secure_;
};

}  // namespace

MUSTER_PLUGIN(registry) {
  registry.add<Count>("census.count", "Counts the site's rows above a limit.");
  registry.add<Total>("census.total", "Adds up the sites' counts under masks.");
}
