#pragma once

#include <memory>

#include "formula/design.hpp"

namespace muster::analysis {

using Eigen::Index;
using Eigen::MatrixXd;
using Eigen::VectorXd;

enum class Family { gaussian, binomial, poisson, cox };

/// One step of a fit. Sums are not taken over the model's own columns, which may be nearly alike or lie near 1e9, but
/// over Z = [1, X - centre] * basis. The fit chooses the basis so that Z's columns are uncorrelated and of size 1.
struct Request {
  enum class Step : std::int64_t {
    /// The `score` is the sum of each of X's columns.
    totals,
    /// The `information` is Z'Z, or for Cox its own at 0.
    products,
    /// One step of least squares from the outcome itself, as R begins.
    start,
    fit,
    /// The `information` is the sum of the outer products of the rows' scores.
    scores,
  };

  Step step = Step::totals;
  VectorXd centre;
  MatrixXd basis;
  /// Of Z's columns.
  VectorXd coefficients;
};

/// A site's answer to a Request, or the total of all.
struct Sums {
  explicit Sums(Index size) : score(VectorXd::Zero(size)), information(MatrixXd::Zero(size, size)) {}

  std::vector<double> flat() const;
  static Sums of(std::span<const double> flat, Index size);
  static std::size_t flat_size(Index size) { return 2 + (size * (size + 3) / 2); }

  /// For Cox, minus twice the partial log-likelihood.
  double deviance = 0;
  /// With the step `products`: the log-likelihood of a Poisson model that fits each row.
  double saturated = 0;
  VectorXd score;
  /// Only its lower half is filled at a site.
  MatrixXd information;
};

/// A site's rows under one design.
class Likelihood {
 public:
  virtual ~Likelihood() = default;
  virtual Sums sums(const Request& request) = 0;
};

/// The frame and the design must outlast these.
std::unique_ptr<Likelihood> glm_likelihood(Family family, const Frame& frame, const Design& design);
std::unique_ptr<Likelihood> cox_likelihood(const Frame& frame, const Design& design);

/// Rows are worked on this many at a time, which fit the processor's cache.
inline constexpr Index block_rows = 512;

}  // namespace muster::analysis
