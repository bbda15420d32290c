#include "regression/site_rows.hpp"

#include <fmt/format.h>

#include "regression/model_cells.hpp"
#include "small_counts.hpp"

namespace muster::analysis {
namespace {

Tensor tensor_of(const char* name, const MatrixXd& values) {
  return Tensor::of(name, std::vector(values.data(), values.data() + values.size()));
}

/// Whether all but a few of the values are the same, so that their sum would show those few.
bool is_nearly_constant(std::span<const double> values, std::int64_t floor) {
  // The commonest value is then among any `floor` of them.
  for (const double common : values.first(std::min<std::size_t>(values.size(), floor))) {
    std::int64_t others = 0;
    for (auto value = values.begin(); value != values.end() && others < floor; ++value)
      others += *value != common ? 1 : 0;
    if (others < floor) return others > 0;
  }
  return false;
}

class RegressionHalf final : public SiteHalf {
 public:
  RegressionHalf(const Formula& formula, const Fit::Setup& model, const SiteSetup& setup)
      : formula_(formula.bound(setup.data, setup.sites)),
        model_(model),
        frame_(formula_, setup.table, setup.site),
        cells_(formula_),
        counts_(cells_.count(frame_, setup.floor)),
        floor_(setup.floor),
        masked_(setup.masked) {
    if (model.family == Family::binomial)
      require_zero_or_one(frame_.outcome, formula_.outcome.name, "say which rows have the outcome, as in I(grade > 0)");
    if (model.family == Family::poisson && std::ranges::any_of(frame_.outcome, [](double count) { return count < 0; }))
      throw DataError("the dataset",
                      fmt::format("the outcome {} is negative in some rows, so it is no count", formula_.outcome.name));
    if (model.family == Family::poisson && !model.robust &&
        std::ranges::any_of(frame_.outcome, [](double count) { return count != std::trunc(count); }))
      throw DataError("the dataset",
                      fmt::format("the outcome {} has fractions, so it is no count; for a rate, give the count with an "
                                  "offset(), and otherwise set \"robust: true\"",
                                  formula_.outcome.name));
  }

  std::size_t rows() const override { return frame_.size(); }

  void answer(const std::string& name, const Payload& data, Payload& result, const AbortSignal& abort) override {
    require_enough_rows(masked_ && name != task::site_estimate);
    if (name == task::count) {
      // Under masks, the totals of these tell how many sites lack a category or an event.
      Counts empty;
      for (const std::int64_t count : counts_) empty.push_back(count == 0 ? 1 : 0);
      result.tensors = {counts_tensor("cells", counts_), Tensor::of("empty", empty)};
      return;
    }
    use_levels(data.at("levels").values<std::int64_t>());
    result.tensors = {name == task::sums ? wide_sums("sums", likelihood_->sums(request_in(data)).flat())
                                         : own_estimates(abort)};
  }

 private:
  void require_enough_rows(bool masked) {
    if (floor_ == 1 || checked_.contains(masked)) return;
    const Design design(formula_, Design::all_levels(formula_));
    if (3 * (design.size() + (model_.intercept ? 1 : 0)) > std::ssize(frame_.rows))
      throw TaskDeclined(
          "the model has more than a third as many terms as the site has rows; take terms out, or leave the site out "
          "with sites.only");
    if (const std::string part = masked ? "" : small_part(design); !part.empty())
      throw TaskDeclined(
          fmt::format("{} has fewer than {} rows there, its policy.min_count{}", part, floor_, masks_would_help));
    checked_.insert(masked);
  }

  std::string small_part(const Design& design) const {
    if (std::string part = cells_.small_part(counts_, floor_); !part.empty()) return part;
    Counts strata(frame_.strata.size());
    for (const std::size_t stratum : frame_.strata) ++strata[stratum];
    if (std::ranges::any_of(strata, [this](std::int64_t count) { return is_small(count, floor_); })) return "a stratum";
    if (is_nearly_constant(frame_.outcome, floor_)) return fmt::format("one side of \"{}\"", formula_.outcome.name);
    VectorXd values(frame_.size());
    for (Index column = 0; column < design.size(); ++column) {
      design.fill(frame_, column, 0, values);
      if (is_nearly_constant({values.data(), frame_.size()}, floor_))
        return fmt::format("one side of \"{}\"", design.term_of(column));
    }
    return {};
  }

  /// `occurs` has a 1 or a 0 for each level of each variable.
  void use_levels(std::span<const std::int64_t> occurs) {
    Design::Levels levels = Design::all_levels(formula_);
    for (std::vector<std::size_t>& own : levels) {
      const std::size_t count = own.size();
      if (occurs.size() < count) throw Error("the task's categories are not the formula's");
      std::erase_if(own, [&](std::size_t level) { return occurs[level] == 0; });
      occurs = occurs.subspan(count);
    }
    if (likelihood_ && levels == levels_) return;
    likelihood_.reset();
    design_.emplace(formula_, levels_ = levels);
    likelihood_ = model_.family == Family::cox ? cox_likelihood(frame_, *design_)
                                               : glm_likelihood(model_.family, frame_, *design_);
  }

  Request request_in(const Payload& data) const {
    const auto matrix = [&](const char* name, Index rows, Index columns) -> MatrixXd {
      const auto values = data.at(name).values<double>();
      if (std::ssize(values) != rows * columns || columns > design_->size() + 1)
        throw Error("the task does not fit the formula");
      return Eigen::Map<const MatrixXd>(values.data(), rows, columns);
    };
    Request request{.step = static_cast<Request::Step>(get<std::int64_t>(data.meta, "step")),
                    .centre = matrix("centre", design_->size(), 1)};
    if (request.step == Request::Step::products ||
        (request.step == Request::Step::totals && model_.family != Family::cox))
      return request;
    const auto rank = static_cast<Index>(data.at("coefficients").size());
    request.basis = matrix("basis", design_->size() + 1, rank);
    request.coefficients = matrix("coefficients", rank, 1);
    return request;
  }

  /// The estimates, and then their errors.
  Tensor own_estimates(const AbortSignal& abort) {
    const Fit fit(model_, *design_, std::ssize(frame_.rows), [&](const Request& request) -> std::optional<Sums> {
      if (abort.triggered()) throw Error("the task was aborted");
      const std::vector<double> sums = likelihood_->sums(request).flat();
      if (!std::ranges::all_of(sums, [](double sum) { return std::isfinite(sum); })) return std::nullopt;
      return Sums::of(sums, size_of_sums(request));
    });
    MatrixXd both(fit.estimates.size(), 2);
    both << fit.estimates, fit.errors;
    for (Index place = 0; place < both.rows(); ++place)
      if (fit.entangled[place]) both.row(place).setConstant(NAN);
    return tensor_of("estimates", both);
  }

  const Formula formula_;
  const Fit::Setup model_;
  const Frame frame_;
  const ModelCells cells_;
  const Counts counts_;
  const std::int64_t floor_;
  const bool masked_;
  /// The rules that the rows have passed: those under masks, or those without.
  std::set<bool> checked_;
  Design::Levels levels_;
  std::optional<Design> design_;
  std::unique_ptr<Likelihood> likelihood_;
};

}  // namespace

std::unique_ptr<SiteHalf> regression_half(const Formula& formula, const Fit::Setup& model, const SiteSetup& setup) {
  return std::make_unique<RegressionHalf>(formula, model, setup);
}

Payload regression_task(const Formula& formula, const Design::Levels& levels, const Request& request) {
  Counts occurs;
  for (std::size_t place = 0; place < levels.size(); ++place)
    for (std::size_t level = 0; level < formula.variables[place].levels.size(); ++level)
      occurs.push_back(std::ranges::count(levels[place], level));
  return {.tensors = {Tensor::of("levels", occurs), tensor_of("centre", request.centre),
                      tensor_of("basis", request.basis), tensor_of("coefficients", request.coefficients)},
          .meta = {{"step", static_cast<std::int64_t>(request.step)}}};
}

}  // namespace muster::analysis
