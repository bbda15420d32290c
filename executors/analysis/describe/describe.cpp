// The controller describe.

#include <fmt/format.h>

#include <muster/text.hpp>

#include "describe/site_table.hpp"
#include "describe/table_files.hpp"

namespace muster::analysis {
namespace {

constexpr std::size_t max_table_groups = 50;
constexpr std::size_t max_histograms = 2000;

std::vector<ValueGrid> grids_for(const Group& total) {
  std::vector<ValueGrid> grids;
  grids.reserve(total.columns.size());
  for (const Figures& figures : total.columns) grids.push_back(ValueGrid::around(figures.mean, figures.deviation()));
  return grids;
}

Tensor tensor_of(const std::vector<ValueGrid>& grids) {
  std::vector<double> values;
  for (const ValueGrid& grid : grids) values.insert(values.end(), {grid.centre, grid.finest});
  return Tensor::of("grids", values);
}

ShownTable shown_table(const std::string& site, const GroupTable& table) {
  ShownTable shown{site, table.groups};
  shown.groups.back() = table.total();
  return shown;
}

/// The pooled table, and then each site's own.
std::vector<ShownTable> plain_tables(const Layout& layout, const std::vector<Result>& results) {
  std::vector<ShownTable> tables{shown_table("(pooled)", GroupTable(layout))};
  for (const Result& result : results) {
    GroupTable table(layout);
    table.read(result);
    tables.push_back(shown_table(result.site, table));
    for (std::size_t group = 0; group < table.groups.size(); ++group)
      tables.front().groups[group].add(tables.back().groups[group]);
  }
  return tables;
}

/// The totals of the sites' true cells. It takes a pass for the means, one for the deviations, and one for the
/// histograms.
GroupTable masked_table(Sites& sites, const Layout& layout, std::vector<ValueGrid>& grids) {
  GroupTable table(layout);
  const std::vector<Figures*> numbers = table.numbers();
  Payload data;
  for (const char* name : {task::count, task::sums}) {
    const std::vector<Result> results = sites.ask(name, data);
    table.set_counts(add_counts(results, "cells", table.counts().size()));
    const auto sums = add_wide_sums(results, "sums", 2 * numbers.size());
    if (!sums) throw SitesDeclined("a column has values too large to describe, beyond about 1e20");
    std::vector<double> means;
    for (auto own = sums->begin(); Figures* figures : numbers) {
      figures->weight = static_cast<double>(figures->counts.front());
      const double shift = figures->weight > 0 ? own[0] / figures->weight : 0;
      means.push_back(figures->mean += shift);
      figures->squares = std::max(own[1] - (shift * own[0]), 0.0);
      // What is left of a constant column is rounding.
      if (figures->squares <= 1e-12 * own[1]) figures->squares = 0;
      own += 2;
    }
    data.tensors = {Tensor::of("means", means)};
  }
  grids = grids_for(table.total());
  const Counts points =
      add_counts(sites.ask(task::sums, {.tensors = {tensor_of(grids)}}), "points", numbers.size() * ValueGrid::size);
  for (std::size_t place = 0; place < numbers.size(); ++place)
    numbers[place]->bins = bins_of(std::span(points).subspan(place * ValueGrid::size, ValueGrid::size));
  return table;
}

/// A mean of only some of a group's rows could be far off, as when all that are left are 0.
void withhold_partial(ShownTable& table) {
  for (Group& group : table.groups)
    for (Figures& figures : group.columns)
      if (figures.is_partial) figures = {.counts = figures.counts, .is_partial = true};
}

void add_table_notes(Findings& findings, const Layout& layout, const std::vector<ShownTable>& tables,
                     std::int64_t floor, bool masked) {
  const auto columns_with = [&](const ShownTable& table, const auto& has) {
    Names names;
    for (std::size_t column = 0; column < layout.columns.size(); ++column)
      if (std::ranges::any_of(table.groups, [&](const Group& group) {
            return has(group.columns[column], layout.levels[column].empty());
          }))
        names.push_back(layout.columns[column]);
    return list_names(names, 100);
  };
  const auto hides = [](const Figures& figures, bool) { return std::ranges::count(figures.counts, withheld) > 0; };
  if (const std::string names = columns_with(tables.front(), hides); !names.empty())
    findings.warn(
        fmt::format("Some counts of {} are withheld, since they are under {}{}, or would give away one that is.{}",
                    names, floor, masked ? "" : " at a site",
                    masked ? "" : " Under secure_aggregation, only the totals of all sites need so many."));
  if (const std::string names =
          columns_with(tables.front(), [](const Figures& figures, bool) { return figures.has_guess; });
      !names.empty())
    findings.note(fmt::format(
        "* The statistics of {} are rounded, and pooled with a guess at a withheld count, so they are close but not "
        "exact, and lack a histogram.",
        names));
  for (const ShownTable& table : std::span(tables).subspan(tables.size() > 1 ? 1 : 0))
    if (const std::string names =
            columns_with(table, [](const Figures& figures, bool numeric) { return numeric && figures.is_partial; });
        !names.empty())
      findings.warn(fmt::format(
          "Some statistics of {} are withheld, and so are their totals, since a group{} has too few values, or "
          "too few that differ.",
          names,
          tables.size() > 1 ? " at " + table.site
          : masked          ? ""
                            : " at a site"));
  if (floor > 1 && std::ranges::any_of(layout.levels, &Names::empty))
    findings.note(fmt::format("Histograms are merged until each bar has {} rows{}.", floor,
                              masked ? "" : ", and the quartiles are estimates from those of the sites"));
}

class Describe final : public Analysis {
 public:
  explicit Describe(Options& options)
      : Analysis(options, "describe"),
        columns_(options.required<Names>(
            "columns", "what to describe: categories, if data.categorical lists them, and otherwise numbers")),
        by_(options.optional<std::string>("by", "a column whose categories make the groups").value_or("")),
        by_site_(
            options
                .optional<bool>("by_site", "adds each site's own table; by default true, but under secure_aggregation")
                .value_or(!is_secure())) {
    for (const std::string& column : columns_)
      if (std::ranges::count(columns_, column) > 1)
        options.reject("columns", fmt::format("\"columns\" lists \"{}\" twice", column));
    if (by_ == "site") options.reject("by", "for each site's own table, set \"by_site: true\"");
  }

  Names tasks() const override {
    if (by_site_) return {task::site_table};
    return {task::count, task::sums};
  }
  Names columns() const override {
    Names all = columns_;
    if (!by_.empty() && std::ranges::count(all, by_) == 0) all.push_back(by_);
    return all;
  }
  std::unique_ptr<SiteHalf> site_half(const SiteSetup& setup) const override {
    return describe_half(layout_for(setup.data), setup);
  }

 private:
  bool shows_sites() const override { return by_site_; }

  Layout layout_for(const DataSpec& data) const {
    const auto levels_of = [&](const std::string& column, const Names& fallback) {
      return data.categorical.contains(column) ? data.categorical.at(column) : fallback;
    };
    Layout layout{.columns = columns_, .by = by_, .groups = by_.empty() ? Names{"(all)"} : levels_of(by_, {"0", "1"})};
    for (const std::string& column : columns_) layout.levels.push_back(levels_of(column, {}));
    return layout;
  }

  std::string method() const override {
    return "The rows were described by counts, means and standard deviations from the sites' sums, and by quartiles "
           "estimated from their histograms.";
  }

  void check_data(const DataSpec& data) const override {
    const Layout layout = layout_for(data);
    if (layout.groups.size() > max_table_groups || layout.groups.size() * layout.columns.size() > max_histograms)
      throw InputError(fmt::format("describe takes at most {} groups, and {} columns in all of them together",
                                   max_table_groups, max_histograms));
  }

  void analyse(Sites& sites, const DataSpec& data, Findings& findings) const override {
    const Layout layout = layout_for(data);
    findings.fit.update({{"columns", columns_}, {"by", by_.empty() ? Json() : Json(by_)}});
    findings.show(findings.name() + ": Table 1" + (by_.empty() ? "" : ", by " + by_));
    std::vector<ValueGrid> grids;
    std::vector<ShownTable> tables;
    if (hides_sites()) {
      GroupTable table = masked_table(sites, layout, grids);
      table.withhold(sites.floor(), false);
      tables = {shown_table("(pooled)", table)};
    } else {
      grids = grids_for(plain_tables(layout, sites.ask(tasks().front())).front().groups.back());
      tables = plain_tables(layout, sites.ask(tasks().back(), {.tensors = {tensor_of(grids)}}));
      if (!by_site_) tables.resize(1);
    }
    std::ranges::for_each(tables, withhold_partial);
    add_summary(findings, layout, grids, tables, sites.floor());
    add_table1(findings, layout, grids, tables.front());
    add_table_notes(findings, layout, tables, sites.floor(), hides_sites());
  }

  Names columns_;
  std::string by_;
  bool by_site_;
};

}  // namespace

void add_describe(Registry& registry, const TypeTraits& traits) {
  registry.add<Describe>("describe", "Table 1: counts, means, quartiles and categories, by group and by site.", traits);
}

}  // namespace muster::analysis
