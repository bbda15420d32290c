#include "data/study_columns.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "cells/words.hpp"

namespace muster::cli {
namespace {

/// The heading's codes that are none of the categories.
std::vector<std::string> foreign_codes(const ColumnSummary& heading, const std::vector<std::string>& categories) {
  const datasets::Vocabulary known(categories);
  std::vector<std::string> codes;
  for (const auto& [code, count] : heading.codes)
    if (!known.find(code)) codes.push_back(code);
  return codes;
}

/// The category that a code such as Male probably stands for. Empty if that is not clear.
std::string likely_category(const std::string& code, const std::vector<std::string>& categories) {
  std::vector<std::string> alike;
  for (const std::string& category : categories)
    if (const std::string one = datasets::lower(code), other = datasets::lower(category);
        one.starts_with(other) || other.starts_with(one))
      alike.push_back(category);
  return alike.size() == 1 ? alike.front() : code.size() > 3 ? nearest_spelling(code, categories) : "";
}

}  // namespace

StudyColumns::StudyColumns(const JobSpec& job, const TableSummary& table) : table_(table) {
  const DataSpec data = job.info("").data;
  std::vector<std::string> names = data.columns;
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  };
  for (const std::string& name : job.terms.columns()) add(name);
  for (const auto& [name, categories] : data.categorical) add(name);
  for (const ComponentEntry& executor : job.site.actors)
    if (dataset.empty()) dataset = executor.dataset();
  std::vector<std::string> headings;
  std::ranges::transform(table.columns, std::back_inserter(headings), &ColumnSummary::name);
  for (const std::string& name : names) {
    const auto place = datasets::find_heading(headings, name);
    columns.push_back({name, data.categorical.contains(name) ? data.categorical.at(name) : std::vector<std::string>(),
                       place ? &table.columns[*place] : nullptr});
  }
  if (!data.classes.empty() || data.regression()) columns.push_back({"label", data.classes, nullptr, true});
  for (const ColumnSummary& heading : table.columns)
    if (!columns.empty() && columns.back().is_label && datasets::same_heading(heading.name, "label"))
      columns.back().heading = &heading;
}

const StudyColumns::Column* StudyColumns::of(const ColumnSummary& heading) const {
  const auto found = std::ranges::find(columns, &heading, &Column::heading);
  return found != columns.end() ? &*found : nullptr;
}

std::string StudyColumns::advice_for(const Column& column) const {
  std::vector<std::string> free;
  std::vector<std::string> alike;
  for (const ColumnSummary& heading : table_.columns) {
    if (of(heading) != nullptr || heading.is_distinct || !heading.date_formats.empty()) continue;
    const bool few = !heading.codes.empty() && heading.codes.size() <= column.categories.size();
    if (column.categories.empty() ? heading.kind == ColumnSummary::Kind::number && heading.codes.empty()
                                  : few && heading.codes.size() > 1)
      free.push_back(heading.name);
    if (datasets::lower(heading.name).find(datasets::lower(column.name)) != std::string::npos ||
        !nearest_spelling(column.name, {heading.name}).empty() ||
        (few && heading.kind == ColumnSummary::Kind::text && foreign_codes(heading, column.categories).empty()))
      alike.push_back(heading.name);
  }
  if (column.is_label && !(alike.empty() && free.empty()))
    return "the headings that could be it: " + list_names(alike.empty() ? free : alike);
  if (!alike.empty()) {
    const std::string nearest = nearest_spelling(column.name, alike);
    return fmt::format("the nearest heading is \"{}\"", nearest.empty() ? alike.front() : nearest);
  }
  return free.empty() ? "no heading is like it, so derive it with sql"
                      : "the headings of its kind that are left: " + list_names(free);
}

std::vector<std::string> StudyColumns::unmapped() const {
  std::vector<std::string> sentences;
  for (const Column& column : columns) {
    const std::string listed = column.categories.empty() ? "" : " (" + list_names(column.categories, 20) + ")";
    if (column.heading == nullptr) {
      sentences.push_back(fmt::format(
          "{}{}: {}",
          column.is_label ? "the column to predict, for the key label" : "the column \"" + column.name + "\"", listed,
          advice_for(column)));
    } else if (column.categories.empty()) {
      const auto is_answer = [](const auto& code) { return datasets::parse_answer(code.first).has_value(); };
      if (column.heading->kind == ColumnSummary::Kind::text &&
          (column.heading->codes.empty() || !std::ranges::all_of(column.heading->codes, is_answer)))
        sentences.push_back(
            fmt::format("the column \"{}\" must be numbers, and has text; give it values or sql", column.name));
    } else if (column.heading->codes.empty() && column.heading->kind != ColumnSummary::Kind::empty) {
      sentences.push_back(
          fmt::format("the column \"{}\"{} has too many codes to compare here; `muster site check --job` tests each",
                      column.name, listed));
    } else {
      for (const std::string& code : foreign_codes(*column.heading, column.categories)) {
        const std::string likely = likely_category(code, column.categories);
        sentences.push_back(fmt::format("the code \"{}\" in the column \"{}\"{}: list it under values or na{}", code,
                                        column.name, listed,
                                        likely.empty() ? "" : "; did you mean \"" + likely + "\"?"));
      }
    }
  }
  return sentences;
}

}  // namespace muster::cli
