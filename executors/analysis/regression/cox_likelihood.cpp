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
    if (request.step == Request::Step::products || request.basis.cols() != basis_.cols() || request.basis != basis_)
      transform(request);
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
    return sums;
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
  void transform(const Request& request) {
    const Index size = design_.size();
    basis_ = request.step == Request::Step::products ? MatrixXd::Identity(size + 1, size + 1) : request.basis;
    MatrixXd centred(order_.size(), size);
    VectorXd values(frame_.size());
    for (Index column = 0; column < size; ++column) {
      design_.fill(frame_, column, 0, values);
      centred.col(column) = values(order_);
      for (Index begin = 0; const std::size_t end : strata_ends_) {
        auto own = centred.col(column).segment(begin, times_[end - 1].end - begin).array();
        own -= static_cast<double>(own[0]);
        own -= own.mean();
        begin = times_[end - 1].end;
      }
    }
    rows_.noalias() = centred * basis_.bottomRows(size);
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
      for (Index gone = 0; gone < events; ++gone) {
        const double share = 1 - (static_cast<double>(gone) / static_cast<double>(events));
        const double total = weight_at_risk + (share * weight_dying);
        likelihood -= std::log(total);
        of_others += 1 / total;
        of_events += share / total;
        means.add((at_risk + (share * dying)) / total);
      }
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
  /// Z in that order, for this basis.
  RowMatrix rows_;
  MatrixXd basis_;
};

}  // namespace

std::unique_ptr<Likelihood> cox_likelihood(const Frame& frame, const Design& design) {
  return std::make_unique<CoxLikelihood>(frame, design);
}

}  // namespace muster::analysis
