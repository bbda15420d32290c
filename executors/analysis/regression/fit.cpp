#include "regression/fit.hpp"

#include <Eigen/Cholesky>

namespace muster::analysis {
namespace {

using Step = Request::Step;

/// A column is aliased if the earlier ones leave less than this share of its variance.
constexpr double alias_tolerance = 1e-12;

Sums required(std::optional<Sums> sums) {
  if (!sums)
    throw Error("a column or the outcome has values too large to fit, beyond about 1e20; rescale it, as in I(x / 1e9)");
  return std::move(*sums);
}

/// Gram and Schmidt's method on the columns of [1, X - centre], whose sums of products are given. Column `j` of
/// `meanings` has the model's coefficients that make column `j` of those, and `owners` the one that it adds, or -1 to
/// pass it over.
MatrixXd find_basis(const MatrixXd& products, const MatrixXd& meanings, const std::vector<Index>& owners, Fit& fit) {
  MatrixXd columns(products.rows(), 0);
  for (Index next = 0; next < products.rows(); ++next) {
    if (owners[next] < 0) continue;
    VectorXd column = VectorXd::Unit(products.rows(), next);
    // The second time takes off what rounding has left.
    for (int pass = 0; pass < 2; ++pass) column -= columns * (columns.transpose() * (products * column));
    const double rest = column.dot(products * column);
    if (rest > alias_tolerance * products(next, next)) {
      columns.conservativeResize(Eigen::NoChange, columns.cols() + 1);
      columns.rightCols(1) = column / std::sqrt(rest);
      continue;
    }
    fit.aliased[owners[next]] = fit.entangled[owners[next]] = true;
    for (Index earlier = 1; earlier < next; ++earlier)
      if (owners[earlier] >= 0 &&
          column[earlier] * column[earlier] * products(earlier, earlier) > 1e-10 * products(next, next))
        fit.entangled[owners[earlier]] = true;
    const VectorXd null = meanings * column;
    for (Index part = 0; part < null.size(); ++part)
      if (meanings(part, 0) != 0 && std::abs(null[part]) > 1e-8) fit.entangled[part] = true;
  }
  return columns;
}

class Fitter {
 public:
  Fitter(const Fit::Setup& setup, std::int64_t rows, const Fit::Ask& ask, Fit& fit)
      : setup_(setup), rows_(static_cast<double>(rows)), ask_(ask), fit_(fit) {}

  void choose_basis(const Design& design) {
    const Index size = design.size();
    const Index shift = setup_.intercept ? 1 : 0;
    std::vector<Index> owners(size + 1);
    MatrixXd meanings = MatrixXd::Zero(size + shift, size + 1);
    meanings.bottomRightCorner(size, size).setIdentity();
    for (Index column = 0; column <= size; ++column) owners[column] = column - 1 + shift;
    if (setup_.intercept) meanings(0, 0) = 1;
    // With no intercept, the constant takes the place of the last of the categories that add up to it.
    for (const Index column : design.constant_columns()) meanings(column, 0) = 1;
    if (!design.constant_columns().empty()) std::swap(owners[0], owners[design.constant_columns().back() + 1]);
    request_.centre = VectorXd::Zero(size);
    if (owners[0] >= 0 && size > 0) request_.centre = required(ask_(request_)).score / rows_;
    meanings.rightCols(size) -= meanings.col(0) * request_.centre.transpose();

    request_.step = Step::products;
    request_.basis = MatrixXd::Identity(size + 1, size + 1);
    const Sums products = required(ask_(request_));
    fit_.saturated = products.saturated;
    if (setup_.family == Family::cox) fit_.null_deviance = products.deviance;
    request_.basis = find_basis(products.information / rows_, meanings, owners, fit_);
    to_model_ = meanings * request_.basis;
    fit_.rank = request_.basis.cols();
    request_.coefficients = VectorXd::Zero(fit_.rank);
    // Cox's products are its sums at 0, and in this basis their information is the identity times the rows.
    cox_step_ = request_.basis.transpose() * products.score / rows_;
  }

  void iterate() {
    request_.step = Step::start;
    VectorXd step = VectorXd::Zero(fit_.rank);
    if (setup_.family == Family::cox) {
      step = cox_step_;
      fit_.deviance = fit_.null_deviance;
      fit_.iterations = 1;
    } else if (fit_.rank > 0) {
      const Sums start = required(ask_(request_));
      step = start.information.ldlt().solve(start.score);
    }
    request_.step = Step::fit;
    double last_gain = HUGE_VAL;
    while (fit_.iterations < setup_.max_iterations) {
      const std::optional<Sums> sums = take(step);
      if (!sums) return;
      ++fit_.iterations;
      fit_.deviance = sums->deviance;
      const Eigen::LLT<MatrixXd> information(sums->information);
      if (information.info() != Eigen::Success) return;
      const VectorXd earlier = variances(inverse_);
      inverse_ = information.solve(MatrixXd::Identity(fit_.rank, fit_.rank));
      step = information.solve(sums->score);
      // The gain is the fall in the deviance that the step promises, and its root is the step in standard errors. Near
      // a maximum it is squared each time. Toward an infinite estimate, it only shrinks by e while the steps stay long.
      const double gain = step.dot(sums->score);
      const bool crawls = gain < 1e-9 && last_gain < 1e-8 && gain > last_gain / 10;
      last_gain = gain;
      if (setup_.family == Family::gaussian ? fit_.iterations == 2 : gain < 1e-19 || (crawls && step.norm() < 1e-5)) {
        fit_.ending = Fit::Ending::converged;
        return;
      }
      if (!crawls || setup_.family == Family::gaussian) continue;
      fit_.ending = Fit::Ending::separated;
      const VectorXd now = variances(inverse_);
      for (Index place = 0; place < now.size(); ++place) fit_.infinite[place] = now[place] > 1.5 * earlier[place];
      return;
    }
  }

  void conclude() {
    if (fit_.ending == Fit::Ending::not_converged) return;
    if (setup_.family == Family::gaussian)
      fit_.dispersion =
          rows_ > static_cast<double>(fit_.rank) ? fit_.deviance / (rows_ - static_cast<double>(fit_.rank)) : NAN;
    MatrixXd covariance = fit_.dispersion * inverse_;
    if (setup_.robust && fit_.rank > 0) {
      request_.step = Step::scores;
      covariance = inverse_ * required(ask_(request_)).information * inverse_;
    }
    fit_.estimates = to_model_ * request_.coefficients;
    fit_.errors = variances(covariance).cwiseSqrt();
    for (Index place = 0; place < fit_.estimates.size(); ++place)
      if (fit_.aliased[place] || fit_.infinite[place]) fit_.estimates[place] = fit_.errors[place] = NAN;
  }

 private:
  VectorXd variances(const MatrixXd& covariance) const {
    return covariance.size() == 0 ? VectorXd::Zero(to_model_.rows())
                                  : VectorXd((to_model_ * covariance).cwiseProduct(to_model_).rowwise().sum());
  }

  /// Moves by the step, or by a half of it as often as the deviance would rise. Nothing if that never helps.
  std::optional<Sums> take(VectorXd step) {
    const VectorXd from = request_.coefficients;
    for (int halvings = 0; halvings < 30; ++halvings, step /= 2) {
      request_.coefficients = from + step;
      std::optional<Sums> sums = ask_(request_);
      const bool is_first = fit_.iterations == 0 || setup_.family == Family::gaussian;
      if (sums && (is_first || sums->deviance <= fit_.deviance + (1e-10 * (std::abs(fit_.deviance) + 1)))) return sums;
    }
    return std::nullopt;
  }

  const Fit::Setup& setup_;
  double rows_;
  const Fit::Ask& ask_;
  Fit& fit_;
  Request request_;
  /// From the coefficients of the basis to the model's.
  MatrixXd to_model_;
  VectorXd cox_step_;
  /// Of the last information.
  MatrixXd inverse_;
};

}  // namespace

Fit::Fit(const Setup& setup, const Design& design, std::int64_t rows, const Ask& ask)
    : estimates(VectorXd::Constant(design.size() + (setup.intercept ? 1 : 0), NAN)),
      errors(estimates),
      aliased(estimates.size()),
      entangled(aliased),
      infinite(aliased) {
  Fitter fitter(setup, rows, ask, *this);
  fitter.choose_basis(design);
  fitter.iterate();
  fitter.conclude();
}

}  // namespace muster::analysis
