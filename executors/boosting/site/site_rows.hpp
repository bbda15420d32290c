#pragma once

#include "objective.hpp"
#include "trees/binned_rows.hpp"

namespace muster::boosting {

/// One split of a site's dataset, as boosting reads it.
class SiteRows {
 public:
  SiteRows(Context& context, const std::string& dataset, const std::string& split, const Objective& objective);

  Names columns() const { return split_.columns(); }
  const Labels& labels() const { return labels_; }
  /// Of the agreed columns, in their order. Throws DataError if one is absent.
  Features features(const Names& columns) const;

 private:
  template <class Visit>
  void each_batch(Visit visit) const;

  const DataSpec data_;
  const std::string name_;
  const Split& split_;
  Labels labels_;
};

}  // namespace muster::boosting
