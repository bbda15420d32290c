#include "distributions.hpp"
#include "regression/likelihood.hpp"

namespace muster::analysis {
namespace {

/// What one row adds at a value of its linear predictor. Each family has its canonical link.
struct RowTerms {
  double residual;
  double weight;
  double deviance;
};

RowTerms terms_of(Family family, double outcome, double predictor) {
  if (family == Family::gaussian) return {outcome - predictor, 1, (outcome - predictor) * (outcome - predictor)};
  if (family == Family::poisson) {
    const double mean = std::exp(predictor);
    return {outcome - mean, mean,
            2 * ((outcome > 0 ? outcome * (std::log(outcome) - predictor) : 0) - (outcome - mean))};
  }
  // From the odds of the less likely outcome, so that a probability near 1 keeps its digits.
  const double odds = std::exp(-std::abs(predictor));
  const bool likely = (outcome > 0) == (predictor > 0);
  const double missed = (likely ? odds : 1) / (1 + odds);
  return {outcome > 0 ? missed : -missed, odds / ((1 + odds) * (1 + odds)),
          2 * (std::log1p(odds) + (likely ? 0 : std::abs(predictor)))};
}

double first_guess(Family family, double outcome) {
  if (family == Family::gaussian) return outcome;
  return family == Family::poisson ? std::log(outcome + 0.1) : std::log((outcome + 0.5) / (1.5 - outcome));
}

class GlmLikelihood final : public Likelihood {
 public:
  GlmLikelihood(Family family, const Frame& frame, const Design& design)
      : family_(family), frame_(frame), design_(design) {}

  Sums sums(const Request& request) override {
    if (request.step == Request::Step::totals) return totals();
    if (request.step == Request::Step::products || request.basis.cols() != basis_.cols() || request.basis != basis_ ||
        request.centre != centre_)
      transform(request);
    Sums sums(basis_.cols());
    for (std::size_t first = 0; const MatrixXd& block : blocks_) {
      if (request.step == Request::Step::products)
        sums.information.selfadjointView<Eigen::Lower>().rankUpdate(block.transpose());
      else
        add_block(block, first, request, sums);
      first += block.rows();
    }
    if (request.step == Request::Step::products && family_ == Family::poisson)
      for (const double count : frame_.outcome)
        sums.saturated += count > 0 ? (count * std::log(count)) - count - log_factorial(count) : 0;
    return sums;
  }

 private:
  Sums totals() const {
    Sums sums(design_.size());
    VectorXd values(frame_.size());
    for (Index column = 0; column < design_.size(); ++column) {
      design_.fill(frame_, column, 0, values);
      sums.score[column] = values.sum();
    }
    return sums;
  }

  void transform(const Request& request) {
    centre_ = request.centre;
    basis_ = request.step == Request::Step::products ? MatrixXd::Identity(design_.size() + 1, design_.size() + 1)
                                                     : request.basis;
    blocks_.resize((frame_.size() + block_rows - 1) / block_rows);
    MatrixXd centred;
    for (std::size_t first = 0; MatrixXd& block : blocks_) {
      centred.setOnes(std::min<Index>(block_rows, static_cast<Index>(frame_.size() - first)), design_.size() + 1);
      for (Index column = 0; column < design_.size(); ++column)
        design_.fill(frame_, column, first, centred.col(column + 1));
      centred.rightCols(design_.size()).rowwise() -= centre_.transpose();
      if (request.step == Request::Step::products)
        block = centred;
      else
        block.noalias() = centred * basis_;
      first += centred.rows();
    }
  }

  void add_block(const MatrixXd& block, std::size_t first, const Request& request, Sums& sums) {
    const bool starts = request.step == Request::Step::start;
    VectorXd residuals = block * request.coefficients;
    VectorXd roots(block.rows());
    double deviance = 0;
    for (Index row = 0; row < block.rows(); ++row) {
      const double outcome = frame_.outcome[first + row];
      const double offset = frame_.offset.empty() ? 0 : frame_.offset[first + row];
      const double predictor = starts ? first_guess(family_, outcome) : residuals[row] + offset;
      const RowTerms terms = terms_of(family_, outcome, predictor);
      residuals[row] = terms.residual + (starts ? terms.weight * (predictor - offset) : 0);
      roots[row] = request.step == Request::Step::scores ? terms.residual : std::sqrt(terms.weight);
      deviance += terms.deviance;
    }
    sums.deviance += deviance;
    sums.score.noalias() += block.transpose() * residuals;
    weighted_.noalias() = roots.asDiagonal() * block;
    sums.information.selfadjointView<Eigen::Lower>().rankUpdate(weighted_.transpose());
  }

  Family family_;
  const Frame& frame_;
  const Design& design_;
  /// Z, for this centre and basis.
  std::vector<MatrixXd> blocks_;
  VectorXd centre_;
  MatrixXd basis_;
  MatrixXd weighted_;
};

}  // namespace

std::vector<double> Sums::flat() const {
  std::vector<double> values{deviance, saturated};
  values.insert(values.end(), score.begin(), score.end());
  for (Index column = 0; column < score.size(); ++column)
    for (Index row = column; row < score.size(); ++row) values.push_back(information(row, column));
  return values;
}

Sums Sums::of(std::span<const double> flat, Index size) {
  Sums sums(size);
  auto next = flat.begin();
  sums.deviance = *next++;
  sums.saturated = *next++;
  for (double& value : sums.score) value = *next++;
  for (Index column = 0; column < size; ++column)
    for (Index row = column; row < size; ++row) sums.information(row, column) = sums.information(column, row) = *next++;
  return sums;
}

std::unique_ptr<Likelihood> glm_likelihood(Family family, const Frame& frame, const Design& design) {
  return std::make_unique<GlmLikelihood>(family, frame, design);
}

}  // namespace muster::analysis
