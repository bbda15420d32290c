// The formats csv, parquet, xlsx and postgresql.

#include <fmt/format.h>

#include <muster/text.hpp>

#include "table_split.hpp"

namespace muster::datasets {
namespace {

template <TableFormat format>
class Tables final : public FileDataset {
 public:
  explicit Tables(Options& options)
      : FileDataset(options),
        roles_{Roles::read_labels(options, "the column to predict, or for a multilabel problem a list of them"),
               options.optional<std::string>("id", "a column that names each row").value_or(""),
               options.optional<std::string>("weight", "a column with each row's weight").value_or(""), group_column(),
               group_column()},
        spec_(TableSpec::read(options, format)) {
    spec_.read_mapping(options);
    add_splits(options, [&](const std::string& split) -> Opener {
      TableSplit::Setup setup{spec_, roles_, split == "train" && holds_out()};
      setup.spec.split = split;
      if (split != "train") setup.roles.group.clear();
      if (!read_source(options, split, setup.spec)) return {};
      sources_.push_back(setup.spec.source);
      return [this, setup](const DataSpec& data) mutable {
        setup.writes_as_mapped = data.to_write && written_form();
        return std::make_unique<TableSplit>(setup, data);
      };
    });
  }

  std::optional<WrittenForm> written_form() const override {
    const bool hides = spec_.is_mapped() || format == TableFormat::postgresql;
    if (!hides && format != TableFormat::xlsx &&
        std::ranges::none_of(sources_, [](const fs::path& path) { return is_directory(path); }))
      return std::nullopt;
    std::string entry = "{format: csv, delimiter: \",\", decimal: \".\", na: []";
    if (roles_.labels.size() > 1) entry += ", label: [";
    for (const std::string& label : roles_.labels)
      entry += roles_.labels.size() > 1 ? fmt::format("{:?}, ", label) : fmt::format(", label: {:?}", label);
    if (roles_.labels.size() > 1) entry += "]";
    if (is_written(roles_.id)) entry += fmt::format(", id: {:?}", roles_.id);
    if (is_written(roles_.weight)) entry += fmt::format(", weight: {:?}", roles_.weight);
    if (is_written(roles_.group)) entry += fmt::format(", holdout: {{group: {:?}}}", roles_.group);
    return WrittenForm{entry + "}", hides};
  }

  void check_column(const std::string& name) const override {
    if (is_written(name)) return;
    Names open;
    for (const MappedColumn& entry : spec_.columns) {
      if (same_heading(entry.name, name)) throw InputError(fmt::format("keeps the column \"{}\" private", name));
      if (!entry.is_private) open.push_back(entry.name);
    }
    throw InputError(fmt::format("has no \"{}\" under \"columns\"{}", name, suggest(name, open)));
  }

 private:
  /// Returns whether the dataset has the split.
  static bool read_source(Options& options, const std::string& split, TableSpec& spec) {
    if (format == TableFormat::postgresql) {
      spec.source = options.optional<std::string>(split, "this split's query").value_or("");
    } else if (format == TableFormat::xlsx && options.is_mapping(split)) {
      Options& entry = options.section(split, "this split's file, or else these two");
      spec.source = entry.required<fs::path>("file", "the workbook with this split");
      spec.sheet = entry.required<std::string>("sheet", "the sheet with this split");
    } else {
      spec.source =
          options
              .optional<fs::path>(split, format == TableFormat::parquet ? "this split's file, or a folder of parts"
                                                                        : "this split's file")
              .value_or("");
    }
    return !spec.source.empty();
  }

  bool is_written(const std::string& column) const {
    return !column.empty() &&
           (spec_.columns.empty() || std::ranges::any_of(spec_.columns, [&](const MappedColumn& entry) {
              return same_heading(entry.name, column) && !entry.is_private;
            }));
  }

  Roles roles_;
  TableSpec spec_;
  Names sources_;
};

}  // namespace

void add_tables(Registry& registry) {
  registry.add<Tables<TableFormat::csv>>("csv", "A table in text, gzipped or not: CSV or TSV.");
  registry.add<Tables<TableFormat::parquet>>("parquet", "A table in a Parquet file, or in a folder of them.");
  registry.add<Tables<TableFormat::xlsx>>("xlsx", "A table on a sheet of an Excel workbook.");
  registry.add<Tables<TableFormat::postgresql>>("postgresql", "A table that a read-only query gives.");
}

}  // namespace muster::datasets
