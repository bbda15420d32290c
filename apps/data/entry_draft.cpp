#include "data/entry_draft.hpp"

#include <regex>
#include <set>

#include <fmt/ranges.h>

#include <muster/text.hpp>

#include "cells/words.hpp"
#include "core/base/log.hpp"
#include "core/job/job_traits.hpp"
#include "core/plugins/catalog.hpp"
#include "data/study_columns.hpp"
#include "data/summary_text.hpp"
#include "predict/input_entry.hpp"

namespace muster::cli {
namespace {

std::string yaml_word(const std::string& text) {
  static const std::regex plain("[A-Za-z_\x80-\xff][-\\w.\x80-\xff]*|-?[0-9][\\w.]*");
  const bool simple =
      text.size() < 200 && std::regex_match(text, plain) && datasets::lower(text) != "null" && printable(text) == text;
  return simple ? text : fmt::format("{:?}", text);
}

std::string yaml_value(const Setting& setting) {
  if (setting.form == Setting::Form::scalar) return yaml_word(setting.text);
  std::vector<std::string> items;
  for (const Setting& item : setting.items)
    items.push_back((item.key.empty() ? "" : yaml_word(item.key) + ": ") + yaml_value(item));
  return fmt::format(fmt::runtime(setting.form == Setting::Form::map ? "{{{}}}" : "[{}]"), fmt::join(items, ", "));
}

TableSummary summarize(Setting entry, Catalog& catalog) {
  std::vector<std::shared_ptr<Component>> built;
  const auto dataset =
      std::static_pointer_cast<Dataset>(ComponentEntry::of(ComponentKind::dataset, entry, {}).build(catalog, built));
  return *dataset->open("train", {.use = DataSpec::Use::survey, .summarize = true}).summary();
}

/// Adds the options that the columns ask for: the decimal comma, and the marks of missing cells. Returns whether it
/// has.
bool add_evident_options(Setting& entry, const TableSummary& table) {
  if (entry.find("decimal") == nullptr && std::ranges::any_of(table.columns, &ColumnSummary::has_other_decimals)) {
    entry.put("decimal", Setting::scalar(","));
    return true;
  }
  std::set<std::string> marks;
  for (const ColumnSummary& column : table.columns)
    for (const auto* cells : {&column.strays, &column.codes})
      for (const auto& [cell, count] : *cells)
        if (matches_any({"[?.-]", "--", "n.a.", "k.a.", "n.d."}, datasets::lower(cell)) ||
            (cells == &column.strays && matches_any({"unknown", "missing", "none"}, datasets::lower(cell))))
          marks.insert(cell);
  if (entry.find("na") != nullptr || marks.empty()) return false;
  // A list of the site's own replaces the usual marks.
  Setting& list = entry.put("na", {});
  for (const std::string& mark : marks) list.add(Setting::scalar(mark));
  for (const char* usual : {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"}) list.add(Setting::scalar(usual));
  return true;
}

/// Whether one of the heading's words, as in PatientID or date_of_birth, is among these.
bool has_word(const std::string& heading, const std::vector<std::string>& words) {
  static const std::regex word("[A-Z]?[a-z\x80-\xff]+|[A-Z]+(?![a-z])");
  const std::string start = heading.substr(0, 200);
  return std::any_of(std::sregex_iterator(start.begin(), start.end(), word), {},
                     [&](const std::smatch& match) { return matches_any(words, datasets::lower(match.str())); });
}

bool is_called_id(const ColumnSummary& column) {
  return has_word(column.name,
                  {"id", "mrn", "ssn", "nhs", "pid", "uuid", "*nummer", "nr", "no", "number", "accession"});
}

bool is_identifier(const ColumnSummary& column) {
  return column.date_formats.empty() && (column.is_distinct || (is_called_id(column) && column.codes.empty()));
}

bool is_personal(const ColumnSummary& column) {
  // Free text can hold anything.
  return is_identifier(column) || !column.date_formats.empty() ||
         (column.kind == ColumnSummary::Kind::text && column.codes.empty()) ||
         has_word(column.name,
                  {"id",       "mrn",       "pid",    "note",  "notes",    "notiz",  "comment*", "bemerkung*",
                   "doctor",   "physician", "arzt",   "*name", "date",     "*datum", "dob",      "birthdate",
                   "birthday", "address",   "street", "zip",   "postcode", "plz",    "email",    "phone"});
}

std::string column_line(const ColumnSummary& column, const TableSummary& table, const StudyColumns::Column* wanted) {
  const std::string name = wanted != nullptr ? wanted->name : column.name;
  std::vector<std::string> keys;
  if (name != column.name) keys.push_back("from: " + yaml_word(column.name));
  // A year of two digits may be one of birth, whose century only the site knows.
  const bool is_clear = column.date_formats.size() == 1 && !column.date_formats.front().ends_with("%y");
  if (is_clear) keys.push_back(fmt::format("date: {:?}", column.date_formats.front()));
  if (is_personal(column) && wanted == nullptr) keys.emplace_back("private: true");
  const std::string entry = fmt::format("{}: {}", yaml_word(name),
                                        keys.empty() || (keys.size() == 1 && name != column.name)
                                            ? yaml_word(column.name)
                                            : fmt::format("{{{}}}", fmt::join(keys, ", ")));
  std::string remark = fmt::format("{}, missing {}", kind_of(column), missing_of(column, table));
  if (!is_personal(column) && column.kind != ColumnSummary::Kind::empty) remark += ": " + values_of(column);
  if (!is_clear && !column.date_formats.empty())
    remark += "; add its date, which is " + fmt::format("\"{}\"", fmt::join(column.date_formats, "\" or \""));
  if (column.codes.empty() && !column.strays.empty())
    remark += fmt::format("; also the text {}", fmt::join(std::views::keys(column.strays), ", "));
  if (is_personal(column) && wanted != nullptr) remark += "; the job reads it, though it may identify a patient";
  return fmt::format("      {:<44} # {}\n", entry, printable(remark));
}

}  // namespace

std::string draft_entry(const DraftRequest& request) {
  Setting table_like;
  table_like.put("format", Setting::scalar("csv"));
  Setting entry = input_entry(request.file, {.columns = {"any"}}, table_like);
  if (!is_table(entry)) throw InputError(request.file.string() + " is no table; give a CSV, Excel or Parquet file");
  entry.items.remove_if([](const Setting& option) { return option.key == "test"; });
  entry.put("train", Setting::scalar(absolute(request.file).lexically_normal()));
  for (const std::string& assignment : request.overrides) apply_override(entry, assignment);
  Catalog catalog;
  TableSummary table;
  try {
    do table = summarize(entry, catalog);
    while (add_evident_options(entry, table));
  } catch (const DataError& fault) {
    const std::string detail = fault.detail();
    throw InputError(detail.substr(0, detail.find('\n')) + ". Here, give a dataset's option as in --set KEY=VALUE");
  }
  std::optional<StudyColumns> study;
  if (!request.job.empty()) {
    JobSpec job = load_job(request.job, {}, request.job / "job.yml");
    add_traits(job, catalog);
    study.emplace(job, table);
  }

  std::string text = fmt::format(
      "# {}\n# A job can read only the columns listed, and no private one. Remove those that it should not.\n",
      printable(rows_of(table)));
  text += fmt::format("datasets:\n  {}:\n", yaml_word(study && !study->dataset.empty() ? study->dataset : "patients"));
  for (const Setting& option : entry.items) text += fmt::format("    {}: {}\n", option.key, yaml_value(option));
  text += "    columns:\n";
  for (const ColumnSummary& column : table.columns)
    text += column_line(column, table, study ? study->of(column) : nullptr);
  const auto id = std::ranges::find_if(table.columns, [&](const ColumnSummary& column) {
    return is_called_id(column) && column.date_formats.empty() && column.is_distinct && column.missing == 0 &&
           (!study || study->of(column) == nullptr);
  });
  if (id != table.columns.end()) text += fmt::format("    id: {}\n", yaml_word(id->name));
  text += "    # label: COLUMN   # needed only by jobs that predict\n";
  if (!study) return text;
  const std::vector<std::string> unmapped = study->unmapped();
  text += unmapped.empty() ? "# Every column and category of the job is mapped.\n" : "# Still to map for the job:\n";
  for (const std::string& sentence : unmapped) text += "# - " + printable(sentence) + "\n";
  return text;
}

}  // namespace muster::cli
