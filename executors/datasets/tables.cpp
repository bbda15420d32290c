// The formats csv and parquet.

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "csv_header.hpp"
#include "labelled_rows.hpp"

namespace muster::datasets {
namespace {

class TableSplit final : public LabelledRows {
 public:
  TableSplit(const fs::path& file, const Dialect& dialect, const Roles& roles, bool holds_out, const DataSpec& data)
      : file_(file), extension_(file.extension()), columns_(data.columns) {
    const bool has_labels = data.use != DataSpec::Use::prediction;
    Table table(file, dialect, has_labels ? roles.label : (columns_.empty() ? "" : columns_.front()));
    size_ = table.size();
    const auto heading = [&](const std::string& column) { return table.heading_of(column); };
    if (has_labels && std::ranges::count(columns_, heading(roles.label), heading) > 0)
      throw DataError(file,
                      fmt::format("the job lists the label \"{}\" among the inputs in data.columns", roles.label));
    for (const std::string& name : columns_)
      roles.refuse_identifier(table, name, "an input; take it out of data.columns");
    take_labels(table, roles, data);
    if (holds_out && ids_.empty() && groups_.empty())
      contents_ = table.row_hashes({heading(roles.label), heading(roles.weight)});
    if (data.use == DataSpec::Use::survey) {
      table_.emplace(std::move(table));
      return;
    }
    const std::set<std::string> others{"", heading(roles.label), heading(roles.id), heading(roles.weight),
                                       heading(roles.holdout_group)};
    for (const std::string& name : data.columns.empty() ? table.names() : std::vector<std::string>())
      if (!others.contains(name)) columns_.push_back(name);
    // The job's spelling stands, whatever the case of the heading.
    for (const auto& [name, categories] : data.categorical)
      if (data.columns.empty()) std::ranges::replace(columns_, heading(name), name);
    for (const std::string& name : columns_) {
      values_.push_back(data.categorical.contains(name) ? table.categories(name, data.categorical.at(name))
                                                        : table.numbers(name));
      keys_.push_back(hash_of(lower(name)));
      const auto is_fraction = [](float value) { return !std::isnan(value) && value != std::trunc(value); };
      if (data.columns.empty() && !data.categorical.contains(name) &&
          std::ranges::none_of(values_.back(), is_fraction) &&
          looks_like_record_numbers(table.exact_numbers(name).value_or(std::vector<double>())))
        record_numbers_ = name;
    }
  }

  std::size_t size() const override { return size_; }
  std::vector<std::string> columns() const override { return columns_; }

  Batch read(RowSpan rows) const override {
    if (!record_numbers_.empty()) throw record_numbers_error(file_, record_numbers_);
    Tensor inputs = Tensor::allocate("inputs", DType::f32, {std::ssize(rows), std::ssize(values_)});
    auto next = inputs.mutable_values<float>().begin();
    for (const std::int64_t row : rows)
      for (const std::vector<float>& column : values_) *next++ = column.at(row);
    return labelled(std::move(inputs), rows);
  }

  Files write(RowSpan rows, const fs::path& stem) const override {
    table_.value().cells().write(rows, stem.string() + extension_);
    return {{"", stem.string() + extension_}};
  }

 private:
  std::uint64_t hash_of_inputs(std::int64_t row) const override {
    std::uint64_t hash = 0;
    for (std::size_t column = 0; column < values_.size(); ++column)
      hash += hash_of(keys_[column], values_[column].at(row));
    return hash;
  }
  std::uint64_t hash_of_content(std::int64_t row) const override { return scattered(contents_.at(row)); }

  fs::path file_;
  /// A column that the job has not named, and must not read.
  std::string record_numbers_;
  /// A hash of each column's name, and for a holdout by content of each row.
  std::vector<std::uint64_t> keys_;
  std::vector<std::uint64_t> contents_;
  std::string extension_;
  std::vector<std::string> columns_;
  std::size_t size_;
  /// By column.
  std::vector<std::vector<float>> values_;
  /// Only a survey keeps the cells.
  std::optional<Table> table_;
};

template <bool parquet>
class Tables final : public FileDataset {
 public:
  explicit Tables(Options& options) : FileDataset(options) {
    const Roles roles{options.get<std::string>("label", "label", "the column to predict"),
                      options.optional<std::string>("id", "a column that names each row").value_or(""),
                      options.optional<std::string>("weight", "a column with each row's weight").value_or(""),
                      group_column(), group_column()};
    const Dialect dialect = Dialect::read(options, parquet);
    add_splits(options, [&](const std::string& split) -> Opener {
      const auto file = options.optional<fs::path>(split, "this split's file");
      if (!file) return {};
      Roles own = roles;
      if (split != "train") own.group.clear();
      return [=, lots = split == "train" && holds_out()](const DataSpec& data) {
        return std::make_unique<TableSplit>(*file, dialect, own, lots, data);
      };
    });
  }
};

}  // namespace

void add_tables(Registry& registry) {
  registry.add<Tables<false>>("csv", "A table with a header, in UTF-8 text: CSV or TSV.");
  registry.add<Tables<true>>("parquet", "A table in a Parquet file.");
}

}  // namespace muster::datasets
