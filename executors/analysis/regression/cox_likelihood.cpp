// Cox's partial likelihood with Efron's ties. The rows are sorted once, and each step then passes over them twice.

#include <utility>

#include "regression/likelihood.hpp"

namespace muster::analysis {
namespace {

using RowMatrix = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

/// Adds up outer products of rows, a block at a time.
class OuterProducts {
 public:
  OuterProducts(MatrixXd& total, double sign) : total_(total), sign_(sign), rows_(block_rows, total.cols()) {}

  template <class Row>
  void add(const Row& row) {
    rows_.row(filled_++) = row;
    if (filled_ == block_rows) flush();
  }
  void flush() {
    if (filled_ > 0)
      total_.selfadjointView<Eigen::Lower>().rankUpdate(rows_.topRows(std::exchange(filled_, 0)).transpose(), sign_);
  }

 private:
  MatrixXd& total_;
  double sign_;
  RowMatrix rows_;
  Index filled_ = 0;
};

class CoxLikelihood final : public Likelihood {
 public:
  CoxLikelihood(const Frame& frame, const Design& design) : frame_(frame), design_(design) {
    const auto stratum = [&](std::size_t row) { return frame.strata.empty() ? 0 : frame.strata[row]; };
    std::vector<std::tuple<std::size_t, double, std::size_t>> keys;
    keys.reserve(frame.size());
    for (std::size_t row = 0; row < frame.size(); ++row) keys.emplace_back(stratum(row), -frame.time[row], row);
    std::ranges::sort(keys);
    for (std::size_t at = 0; at < keys.size(); ++at) {
      const auto [own, time, row] = keys[at];
      order_.push_back(row);
      events_.push_back(frame.outcome[row] > 0 ? 1 : 0);
      const bool ends_stratum = at + 1 == keys.size() || std::get<0>(keys[at + 1]) != own;
      if (ends_stratum || std::get<1>(keys[at + 1]) != time) end_time();
      if (ends_stratum) end_stratum();
    }
  }

  Sums sums(const Request& request) override {
    if (request.step == Request::Step::products)
      centre_rows();
    else if (!basis_ || request.basis.cols() != basis_->cols() || request.basis != *basis_)
      transform(request.basis);
    Sums sums(rows_.cols());
    VectorXd predictors =
        request.step == Request::Step::products ? VectorXd::Zero(rows_.rows()) : VectorXd(rows_ * request.coefficients);
    for (Index at = 0; at < predictors.size() && !frame_.offset.empty(); ++at)
      predictors[at] += frame_.offset[order_[at]];
    OuterProducts squares(sums.information, 1);
    OuterProducts means(sums.information, -1);
    for (std::size_t first = 0; const std::size_t end : strata_ends_) {
      add_stratum(std::span(times_).subspan(first, end - first), predictors, sums, squares, means);
      first = end;
    }
    squares.flush();
    means.flush();
    if (basis_) return sums;
    // Z begins with the constant, of which a partial likelihood knows nothing.
    Sums padded(rows_.cols() + 1);
    padded.deviance = sums.deviance;
    padded.score.tail(rows_.cols()) = sums.score;
    padded.information.bottomRightCorner(rows_.cols(), rows_.cols()) = sums.information;
    return padded;
  }

 private:
  /// The rows that leave the risk set after one time of events: those events, and who is censored before the next.
  struct Time {
    Index begin;
    Index end;
    Index events;
  };

  void end_time() {
    const Index begin = times_.empty() ? 0 : times_.back().end;
    const Index count = std::count(events_.begin() + std::exchange(counted_, std::ssize(events_)), events_.end(), 1);
    if (count > 0) times_.push_back({begin, std::ssize(order_), count});
  }

  /// Those who are censored before its first event are in no risk set.
  void end_stratum() {
    counted_ = times_.empty() ? 0 : times_.back().end;
    order_.resize(counted_);
    events_.resize(counted_);
    if (times_.size() > (strata_ends_.empty() ? 0 : strata_ends_.back())) strata_ends_.push_back(times_.size());
  }

  /// A stratum's baseline takes up any constant, so its rows are centred. A column that is constant there becomes 0.
  void centre_rows() {
    if (!basis_ && rows_.size() > 0) return;
    basis_.reset();
    rows_.resize(std::ssize(order_), design_.size());
    std::vector<Index> places(frame_.size(), -1);
    for (Index at = 0; at < rows_.rows(); ++at) places[order_[at]] = at;
    MatrixXd block(block_rows, rows_.cols());
    for (std::size_t first = 0; first < frame_.size(); first += block_rows) {
      const auto count = std::min<Index>(block_rows, static_cast<Index>(frame_.size() - first));
      for (Index column = 0; column < rows_.cols(); ++column)
        design_.fill(frame_, column, first, block.col(column).head(count));
      for (Index row = 0; row < count; ++row)
        if (const Index place = places[first + row]; place >= 0) rows_.row(place) = block.row(row);
    }
    for (Index begin = 0; const std::size_t end : strata_ends_) {
      auto own = rows_.middleRows(begin, times_[end - 1].end - begin);
      const Eigen::RowVectorXd origin = own.row(0);
      Eigen::RowVectorXd total = Eigen::RowVectorXd::Zero(own.cols());
      for (auto row : own.rowwise()) total += row -= origin;
      own.rowwise() -= (total / static_cast<double>(own.rows())).eval();
      begin = times_[end - 1].end;
    }
  }

  /// In place, a block at a time, since the rows are most of a site's memory.
  void transform(const MatrixXd& basis) {
    centre_rows();
    basis_ = basis;
    RowMatrix narrower(basis.cols() == rows_.cols() ? 0 : rows_.rows(), basis.cols());
    RowMatrix& to = basis.cols() == rows_.cols() ? rows_ : narrower;
    for (Index first = 0; first < rows_.rows(); first += block_rows) {
      const Index count = std::min<Index>(block_rows, rows_.rows() - first);
      to.middleRows(first, count) = (rows_.middleRows(first, count) * basis.bottomRows(design_.size())).eval();
    }
    if (&to == &narrower) rows_ = std::move(narrower);
  }

  void add_stratum(std::span<const Time> times, VectorXd& predictors, Sums& sums, OuterProducts& squares,
                   OuterProducts& means) const {
    auto own = predictors.segment(times.front().begin, times.back().end - times.front().begin).array();
    own -= own.maxCoeff();
    // From the last time to the first, the risk set grows. For each time, `hazards` gets what it adds to the cumulative
    // hazard of those who outlive it, and of its own events, which Efron takes to leave a fraction at a time.
    std::vector<std::pair<double, double>> hazards;
    Eigen::RowVectorXd at_risk = Eigen::RowVectorXd::Zero(rows_.cols());
    Eigen::RowVectorXd dying(rows_.cols());
    double weight_at_risk = 0;
    long double likelihood = 0;
    for (const auto& [begin, end, events] : times) {
      double weight_dying = 0;
      dying.setZero();
      for (Index at = begin; at < end; ++at) {
        likelihood += events_[at] == 1 ? predictors[at] : 0;
        const double weight = predictors[at] = std::exp(predictors[at]);
        (events_[at] == 1 ? weight_dying : weight_at_risk) += weight;
        (events_[at] == 1 ? dying : at_risk) += weight * rows_.row(at);
      }
      auto& [of_others, of_events] = hazards.emplace_back();
      // Each event has its mean of the risk set, (at_risk + share * dying) / total. Their outer products add up to two:
      // one for the weighted mean of the shares, and one for their spread.
      const double whole = weight_at_risk + weight_dying;
      double weights = 0;
      double mean_share = 0;
      double spread = 0;
      for (Index gone = 0; gone < events; ++gone) {
        const double share = 1 - (static_cast<double>(gone) / static_cast<double>(events));
        const double total = weight_at_risk + (share * weight_dying);
        likelihood -= std::log(total);
        of_others += 1 / total;
        of_events += share / total;
        const double weight = (whole / total) * (whole / total);
        const double apart = share - mean_share;
        mean_share += apart * weight / (weights += weight);
        spread += weight * apart * (share - mean_share);
      }
      means.add((at_risk + (mean_share * dying)) * (std::sqrt(weights) / whole));
      if (spread > 0) means.add(dying * (std::sqrt(spread) / whole));
      weight_at_risk += weight_dying;
      at_risk += dying;
    }
    sums.deviance -= 2 * static_cast<double>(likelihood);
    double earlier = 0;
    for (std::size_t time = times.size(); time-- > 0; earlier += hazards[time].first) {
      for (Index at = times[time].begin; at < times[time].end; ++at) {
        const double expected =
            predictors[at] * (earlier + (events_[at] == 1 ? hazards[time].second : hazards[time].first));
        sums.score += (events_[at] - expected) * rows_.row(at).transpose();
        squares.add(std::sqrt(expected) * rows_.row(at));
      }
    }
  }

  const Frame& frame_;
  const Design& design_;
  /// The frame's rows by stratum, and within one from the latest time to the earliest. Each has 1 if it is an event.
  std::vector<std::size_t> order_;
  std::vector<std::uint8_t> events_;
  Index counted_ = 0;
  std::vector<Time> times_;
  /// Among the times.
  std::vector<std::size_t> strata_ends_;
  /// The centred rows in that order, times the basis if there is one.
  RowMatrix rows_;
  std::optional<MatrixXd> basis_;
};

}  // namespace

std::unique_ptr<Likelihood> cox_likelihood(const Frame& frame, const Design& design) {
  return std::make_unique<CoxLikelihood>(frame, design);
}

}  // namespace muster::analysis
