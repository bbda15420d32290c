#include "table_split.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

using Use = DataSpec::Use;

Names expected_columns(const Roles& roles, const DataSpec& data) {
  Names names = data.use == Use::prediction || data.use == Use::columns ? Names() : roles.labels;
  names.insert(names.end(), data.columns.begin(), data.columns.end());
  return names;
}

}  // namespace

Roles TableSplit::find_roles(const Table& table) {
  Roles roles = setup_.roles;
  const bool unlabelled = roles.labels == Names{"label"} && !table.has("label");
  if (unlabelled && data_.use == Use::job)
    unreadable_.emplace(
        table.title(),
        "a table has no column \"label\", and a job that predicts needs one; name it with \"label\" for the dataset",
        suggest("label", table.names(Table::For::job)).substr(2));
  if (unlabelled || data_.use == Use::prediction || data_.use == Use::columns) roles.labels.clear();
  return roles;
}

void TableSplit::choose_inputs(const Table& table) {
  const Roles& roles = setup_.roles;
  const auto is_label = [&](const std::string& name) {
    return std::ranges::any_of(roles.labels,
                               [&](const std::string& label) { return table.name_of(label) == table.name_of(name); });
  };
  for (const std::string& name : data_.columns) {
    if (data_.use == Use::job && is_label(name))
      throw DataError(table.title(),
                      fmt::format("the job lists the label \"{}\" among the inputs in data.columns", name));
    roles.refuse_identifier(table, name,
                            data_.use == Use::columns ? "analysed" : "an input; take it out of data.columns");
  }
  if (!data_.columns.empty() || data_.use == Use::survey || data_.use == Use::columns) return;
  const Names others{table.name_of(roles.id), table.name_of(roles.weight), table.name_of(roles.holdout_group)};
  for (const std::string& name : table.names(Table::For::job))
    if (!is_label(name) && std::ranges::count(others, name) == 0) columns_.push_back(name);
  // The job's spelling stands, whatever that of the heading.
  for (const auto& [name, categories] : data_.categorical) std::ranges::replace(columns_, table.name_of(name), name);
}

TableSplit::TableSplit(Setup setup, DataSpec data)
    : setup_(std::move(setup)), data_(std::move(data)), columns_(data_.columns) {
  TableScan& scan = scan_.emplace(setup_.spec, expected_columns(setup_.roles, data_), data_.summarize);
  Table& table = scan.table();
  const Roles roles = find_roles(table);
  choose_inputs(table);
  std::map<std::string, RecordNumbers> suspects;
  for (const std::string& name : unreadable_&& data_.columns.empty() ? Names() : columns_) {
    keys_.push_back(hash_of(lower(name)));
    if (data_.use == Use::columns)
      scan.typed(name, data_, typed_.emplace_back());
    else if (data_.categorical.contains(name))
      scan.categories(name, data_.categorical.at(name), values_.emplace_back());
    else
      scan.numbers(name, values_.emplace_back());
    if (data_.columns.empty() && !data_.categorical.contains(name))
      scan.each(name, Table::For::job, [&scan, &suspect = suspects[name]](const Cell& cell, const TableScan::At&) {
        if (suspect.is_possible()) suspect.add(scan.notation().number_of(cell).value_or(NAN));
      });
  }
  if (setup_.holds_out && roles.id.empty() && roles.group.empty()) {
    Names without{table.name_of(roles.weight)};
    for (const std::string& label : setup_.roles.labels) without.push_back(table.name_of(label));
    scan.row_hashes(without, contents_);
  }
  if (data_.use == Use::survey || (!setup_.spec.columns.empty() && data_.use == Use::job)) scan.summarize_all();
  if (data_.to_write) {
    auto listed = data_.categorical;
    for (const std::string& label : roles.labels) listed[label] = data_.classes;
    table.keep_rows(setup_.writes_as_mapped, listed);
  }
  run_scan(scan, roles, data_);
  for (auto& [name, suspect] : suspects)
    if (suspect.found()) unreadable_ = record_numbers_error(table.title(), name);
  if (!data_.to_write) scan_.reset();
}

Batch TableSplit::read(RowSpan rows) const {
  if (unreadable_) throw DataError(*unreadable_);
  Tensor inputs = Tensor::allocate("inputs", DType::f32, {std::ssize(rows), std::ssize(keys_)});
  for (const std::int64_t row : rows)
    if (std::cmp_greater_equal(row, size()) || row < 0) throw std::out_of_range("a table has no such row");
  // Column by column, since neighbouring rows lie side by side only there.
  float* first = inputs.mutable_values<float>().data();
  const auto fill = [&, width = keys_.size()](const auto& column) {
    for (float* cell = first++; const std::int64_t row : rows)
      *std::exchange(cell, cell + width) = static_cast<float>(column[row]);
  };
  for (const std::deque<float>& column : values_) fill(column);
  for (const TypedColumn& column : typed_) fill(column.values);
  return labelled(std::move(inputs), rows);
}

TableColumn TableSplit::column(const std::string& name) const {
  if (const auto place = static_cast<std::size_t>(std::ranges::find(columns_, name) - columns_.begin());
      place < typed_.size())
    return typed_[place].whole();
  // A model's inputs have lost digits, so the table is read again.
  TableScan scan(setup_.spec, {name}, false);
  setup_.roles.refuse_identifier(scan.table(), name, "read by a job");
  TypedColumn column;
  scan.typed(name, data_, column);
  scan.run();
  if (column.values.size() != size())
    throw DataError(scan.table().title(), "a table has changed while the job was reading it");
  return column.whole();
}

std::optional<std::uint64_t> TableSplit::identity(std::int64_t row) const {
  return ids_.empty() ? std::nullopt : std::optional(hash_of_id(ids_.at(row)));
}

std::uint64_t TableSplit::hash_of_inputs(std::int64_t row) const {
  std::uint64_t hash = 0;
  for (std::size_t column = 0; column < values_.size(); ++column) hash += hash_of(keys_[column], values_[column][row]);
  for (std::size_t column = 0; column < typed_.size(); ++column)
    hash += scattered(keys_[column] + std::bit_cast<std::uint64_t>(typed_[column].values.at(row)));
  return hash;
}

}  // namespace muster::datasets
