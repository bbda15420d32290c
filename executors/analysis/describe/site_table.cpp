#include "describe/site_table.hpp"

#include "formula/frame.hpp"

namespace muster::analysis {
namespace {

class DescribeHalf final : public SiteHalf {
 public:
  DescribeHalf(Layout layout, const SiteSetup& setup)
      : layout_(std::move(layout)), table_(layout_), floor_(setup.floor), masked_(setup.masked) {
    const Values groups = group_of_rows(setup);
    for (const double group : groups)
      if (!std::isnan(group)) ++table_.groups[static_cast<std::size_t>(group)].rows;
    for (const Group& group : table_.groups) rows_ += group.rows;
    for (std::size_t column = 0; column < layout_.columns.size(); ++column) add_column(setup.table, column, groups);
  }

  std::size_t rows() const override { return rows_; }

  void answer(const std::string& /*task*/, const Payload& data, Payload& result,
              const AbortSignal& /*abort*/) override {
    const Tensor* grids = data.find("grids");
    if (grids != nullptr && grids->size() != 2 * layout_.columns.size()) throw Error("the task does not fit the table");
    GroupTable table = table_;
    Counts points;
    for (auto& [cell, values] : values_) {
      Figures& figures = table.groups[cell.first].columns[cell.second];
      // The rules need a histogram even before the sites have a grid in common.
      const ValueGrid grid = grids != nullptr ? ValueGrid{grids->values<double>()[2 * cell.second],
                                                          grids->values<double>()[(2 * cell.second) + 1]}
                                              : ValueGrid::around(figures.mean, figures.deviation());
      Counts own(ValueGrid::size);
      for (const double value : values) ++own[grid.point_of(value)];
      figures.bins = bins_of(own);
      if (masked_ && grids != nullptr) points.insert(points.end(), own.begin(), own.end());
    }
    if (masked_) {
      result.tensors = {counts_tensor("cells", table.counts()), sums_about(data, table),
                        counts_tensor("points", points)};
      return;
    }
    table.withhold(floor_, true);
    for (Figures* figures : table.numbers())
      if (grids == nullptr) figures->bins.clear();
    table.write(result);
  }

 private:
  /// NaN for a row that has no group, and is dropped.
  Values group_of_rows(const SiteSetup& setup) const {
    Values groups(setup.table.size());
    if (layout_.by.empty()) return groups;
    const TableColumn column = setup.table.column(layout_.by);
    if (setup.data.categorical.contains(layout_.by)) return column.values;
    groups = numbers_of(column, layout_.by);
    require_zero_or_one(groups, layout_.by, "list its categories under data.categorical in the job");
    return groups;
  }

  void add_column(const Split& split, std::size_t column, const Values& groups) {
    const std::string& name = layout_.columns[column];
    const bool is_numeric = layout_.levels[column].empty();
    const Values values = is_numeric ? numbers_of(split.column(name), name) : split.column(name).values;
    std::vector<Values> by_group(table_.groups.size());
    for (std::size_t row = 0; row < values.size(); ++row) {
      if (std::isnan(groups[row])) continue;
      const auto group = static_cast<std::size_t>(groups[row]);
      Counts& counts = table_.groups[group].columns[column].counts;
      ++(std::isnan(values[row]) ? counts.back() : counts.at(is_numeric ? 0 : static_cast<std::size_t>(values[row])));
      if (is_numeric && !std::isnan(values[row])) by_group[group].push_back(values[row]);
    }
    for (std::size_t group = 0; group < by_group.size() && is_numeric; ++group) {
      const Values& own = values_[{group, column}] = std::move(by_group[group]);
      Figures& figures = table_.groups[group].columns[column];
      if (own.empty()) continue;
      // From one of the values, so that those near 1e9 keep their digits and equal ones have no deviation.
      long double distance = 0;
      for (const double value : own) distance += value - own.front();
      figures.weight = static_cast<double>(own.size());
      figures.mean = own.front() + static_cast<double>(distance / figures.weight);
      for (const double value : own) figures.squares += (value - figures.mean) * (value - figures.mean);
    }
  }

  static Tensor sums_about(const Payload& data, GroupTable& table) {
    const std::vector<Figures*> all = table.numbers();
    const Tensor* means = data.find("means");
    if (means != nullptr && means->size() != all.size()) throw Error("the task does not fit the table");
    Values sums;
    for (std::size_t place = 0; place < all.size(); ++place) {
      const Figures& figures = *all[place];
      const double gap = figures.mean - (means != nullptr ? means->values<double>()[place] : 0);
      sums.insert(sums.end(),
                  {figures.weight * gap, means != nullptr ? figures.squares + (figures.weight * gap * gap) : 0});
    }
    return wide_sums("sums", sums);
  }

  Layout layout_;
  /// With its true cells, and no bins.
  GroupTable table_;
  /// The numbers, by group and column.
  std::map<std::pair<std::size_t, std::size_t>, Values> values_;
  std::size_t rows_ = 0;
  std::int64_t floor_;
  bool masked_;
};

}  // namespace

std::unique_ptr<SiteHalf> describe_half(Layout layout, const SiteSetup& setup) {
  return std::make_unique<DescribeHalf>(std::move(layout), setup);
}

}  // namespace muster::analysis
