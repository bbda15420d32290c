#include "labelled_rows.hpp"

#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {

Names Roles::read_labels(Options& options, std::string_view help) {
  // The default is no list, since scripts get the entry with its defaults.
  if (std::ranges::count(options.keys(), "label") == 0) return {options.get<std::string>("label", "label", help)};
  return options.required<Names>("label", help);
}

void Roles::refuse_identifier(const Table& table, const std::string& column, std::string_view use) const {
  for (const auto& [key, named] : {std::pair("id", &id), {"holdout.group", &holdout_group}})
    if (!named->empty() && !column.empty() && table.name_of(*named) == table.name_of(column))
      throw DataError("site.yml",
                      fmt::format("the column \"{}\" is the dataset's {}, so it cannot be {}", column, key, use));
}

void RecordNumbers::add(double value) {
  if (ruled_out_ || std::isnan(value)) return;
  values_.push_back(value);
  // A column of codes shows itself early, and is then spared the memory.
  ruled_out_ = value != std::trunc(value) || (values_.size() == 4096 && count_different() < 1024);
  if (ruled_out_) values_ = std::vector<double>();
}

std::size_t RecordNumbers::count_different() {
  std::ranges::sort(values_);
  return std::transform_reduce(values_.begin() + 1, values_.end(), values_.begin(), std::size_t{1}, std::plus(),
                               std::not_equal_to());
}

bool RecordNumbers::found() {
  return values_.size() >= 50 && 50 * (values_.size() - count_different()) <= values_.size();
}

DataError record_numbers_error(const std::string& file, const std::string& column) {
  return {file,
          fmt::format(
              "the column \"{}\" looks like record numbers, which a model would give away. If it is, declare it as the "
              "dataset's \"id\" in site.yml, or leave it out of data.columns in the job. If not, list it there",
              column)};
}

std::uint64_t hash_of_id(std::string_view id) {
  const auto number = id.find_first_not_of("0123456789.") == std::string::npos ? parse_number(id) : std::nullopt;
  return number && *number < 1e15 ? hash_of(fmt::format("{}", *number)) : hash_of(id);
}

std::string LabelledRows::group(std::int64_t row, const std::string& column) const {
  if (groups_.empty())
    throw DataError("site.yml",
                    fmt::format("the groups of the column \"{}\" are known only in the split \"train\" and what "
                                "a holdout takes from it, so another split cannot have noise for each group",
                                column));
  return std::to_string(lot(row));
}

std::string LabelledRows::record(std::int64_t row) const {
  return ids_.empty() ? id(row) : std::to_string(hash_of_id(ids_.at(row)));
}

std::uint64_t LabelledRows::lot(std::int64_t row) const {
  return groups_.empty() && ids_.empty() ? hash_of_content(row)
                                         : hash_of_id((groups_.empty() ? ids_ : groups_).at(row));
}

std::uint64_t LabelledRows::fingerprint(std::int64_t row) const {
  std::uint64_t hash = hash_of_inputs(row);
  for (std::uint64_t key = 1; const std::deque<float>& target : targets_)
    hash += hash_of(std::exchange(key, scattered(key)), target.at(row));
  if (!classes_.empty()) hash += hash_of(2, static_cast<float>(classes_.at(row)));
  return hash + (weights_.empty() ? 0 : hash_of(3, weights_.at(row)));
}

void LabelledRows::take_classes(const Classes& classes) {
  classes_.assign(classes.of_row.begin(), classes.of_row.end());
  class_names_ = classes.names;
}

void LabelledRows::scan_classes(TableScan& scan, const std::string& column, const DataSpec& data) {
  class_names_ = data.classes;
  scan.each(column, Table::For::job,
            [this, &scan, column, listed = Vocabulary(data.classes), named = NamedClasses(data, data.classes)](
                const Cell& cell, const TableScan::At& at) {
              std::optional<std::int64_t> label = scan.notation().place_in(listed, cell);
              if (!label && scan.notation().is_missing(cell)) return scan.refuse_missing(column, at);
              try {
                if (!label)
                  label = named.class_of(text_of(cell), scan.notation().literal(cell), [&] { return at.where(); });
                classes_.push_back(static_cast<std::int32_t>(*label));
              } catch (const DataError& fault) {
                scan.problems().add(fault);
              }
            });
}

void LabelledRows::scan_finding_columns(TableScan& scan, const Roles& roles, const DataSpec& data) {
  for (const std::string& finding : data.classes) {
    const auto place = find_heading(roles.labels, finding);
    if (!place)
      throw DataError("site.yml",
                      fmt::format("the dataset's \"label\" lists no column for the finding \"{}\"", finding),
                      suggest(finding, roles.labels).substr(2));
    scan.each(roles.labels[*place], Table::For::job,
              [&scan, &values = targets_.emplace_back(), finding, ignore = data.ignore](const Cell& cell,
                                                                                        const TableScan::At& at) {
                auto number = scan.notation().number_of(cell);
                if (!number) number = parse_answer(cell.text());
                const bool unknown = number && (std::isnan(*number) || number == ignore);
                if (!unknown && number != 0.0 && number != 1.0)
                  scan.problems().add(at.where(),
                                      fmt::format("the finding \"{}\" must be 1 or 0, yes or no, or missing", finding),
                                      quoted_cell(cell));
                values.push_back(static_cast<float>(unknown ? ignored_label : number.value_or(0)));
              });
  }
}

void LabelledRows::scan_finding_lists(TableScan& scan, const std::string& column, const DataSpec& data) {
  targets_.resize(data.classes.size());
  scan.each(column, Table::For::job,
            [this, &scan, &data, findings = Vocabulary(data.classes)](const Cell& cell, const TableScan::At& at) {
              // An empty cell lists no finding, but a mark such as NA says that they are unknown.
              const bool unknown = cell.kind != Cell::Kind::missing && scan.notation().is_missing(cell) &&
                                   !scan.notation().place_in(findings, cell);
              for (std::deque<float>& values : targets_) values.push_back(unknown ? ignored_label : 0);
              const std::string text = unknown ? "" : text_of(cell);
              for (std::string_view rest = text; !rest.empty();) {
                const std::size_t end =
                    findings.find(rest) ? rest.size() : std::min(rest.find_first_of("|;,"), rest.size());
                const std::string_view word = trimmed(rest.substr(0, end));
                rest.remove_prefix(std::min(end + 1, rest.size()));
                if (const auto place = findings.find(word))
                  targets_[*place].back() = 1;
                else if (!word.empty())
                  scan.problems().add(at.where(),
                                      "a finding is not among the job's data.classes; within a list, a site renames "
                                      "one by \"sql\", as in replace(COLUMN, 'old', 'new')",
                                      fmt::format("it is \"{:.100}\"{}", word, suggest(word, data.classes)));
              }
            });
}

void LabelledRows::run_scan(TableScan& scan, const Roles& roles, const DataSpec& data) {
  if (!roles.id.empty()) scan.texts(roles.id, Table::For::site, ids_);
  if (!roles.group.empty()) scan.texts(roles.group, Table::For::site, groups_);
  for (const std::string& label : roles.labels) roles.refuse_identifier(scan.table(), label, "its label");
  const bool survey = data.use == DataSpec::Use::survey;
  Texts surveyed;
  if (roles.labels.size() > 1 && !survey && !data.multilabel())
    throw DataError("site.yml",
                    "the dataset's \"label\" lists several columns, so the job needs \"problem: multilabel\"");
  if (roles.labels.size() > 1 && !survey) {
    scan_finding_columns(scan, roles, data);
  } else if (roles.labels.size() == 1) {
    const std::string& label = roles.labels.front();
    if (survey)
      scan.each(label, Table::For::job, [&](const Cell& cell, const TableScan::At&) {
        const auto number = cell.kind == Cell::Kind::raw && scan.notation().decimal != '.'
                                ? scan.notation().literal(cell)
                                : std::nullopt;
        surveyed.push_back(scan.notation().is_missing(cell) ? missing_label
                           : number                         ? fmt::to_string(*number)
                                                            : text_of(cell));
      });
    else if (data.multilabel())
      scan_finding_lists(scan, label, data);
    else if (data.regression())
      scan.numbers(label, targets_.emplace_back(), true);
    else
      scan_classes(scan, label, data);
  }
  if (!roles.weight.empty() && !roles.labels.empty()) {
    roles.refuse_identifier(scan.table(), roles.weight, "its weight");
    scan.numbers(roles.weight, weights_, true);
    scan.each(roles.weight, Table::For::job, [&](const Cell& cell, const TableScan::At& at) {
      if (scan.notation().number_of(cell).value_or(0) < 0)
        scan.problems().add(at.where(), fmt::format("the column \"{}\" holds a negative weight", roles.weight));
    });
  }
  scan.run();
  places_ = std::move(scan.places);
  summary_ = std::move(scan.summary);
  if (!surveyed.empty())
    take_classes(name_classes(
        std::ssize(surveyed), [&](std::int64_t row) { return std::string(surveyed.at(row)); },
        [this](std::int64_t row) { return places_.where(row); }, data));
}

Batch LabelledRows::labelled(Tensor inputs, RowSpan rows) const {
  const auto count = std::ssize(rows);
  Batch batch{std::move(inputs), targets_.empty() ? Tensor::zeros("labels", DType::i64, {count})
                                                  : Tensor::zeros("labels", DType::f32, {count, std::ssize(targets_)})};
  for (std::size_t i = 0, at = 0; i < rows.size(); ++i) {
    for (const std::deque<float>& target : targets_) batch.labels.mutable_values<float>()[at++] = target.at(rows[i]);
    if (!classes_.empty()) batch.labels.mutable_values<std::int64_t>()[i] = classes_.at(rows[i]);
    if (!weights_.empty()) batch.weights.push_back(weights_.at(rows[i]));
  }
  return batch;
}

}  // namespace muster::datasets
