#include "labels.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

/// In a survey, numbers with more values than this are taken for measurements.
constexpr std::size_t most_numbered_classes = 100;
constexpr double largest_class = 1e9;

/// In order of value if all are numbers, and otherwise of text. Empty for measurements.
std::vector<std::string> occurring(std::int64_t rows, const RowText& label) {
  std::set<std::string> words;
  std::set<double> numbers;
  const auto has_words = [&] { return words.size() > words.count(missing_label); };
  for (std::int64_t row = 0; row < rows; ++row) {
    std::string text = label(row);
    const auto number = parse_number(text);
    if (number && std::isalpha(static_cast<unsigned char>(text.front())) == 0)
      numbers.insert(*number);
    else
      words.insert(std::move(text));
    if (numbers.size() > most_numbered_classes && !has_words()) break;
  }
  const auto whole = [](double number) { return number == std::trunc(number); };
  if (!has_words() && (numbers.size() > most_numbered_classes || !std::ranges::all_of(numbers, whole))) return {};
  std::vector<std::string> names;
  names.reserve(numbers.size() + words.size());
  for (const double number : numbers) names.push_back(fmt::to_string(number));
  names.insert(names.end(), words.begin(), words.end());
  return names;
}

}  // namespace

NumberedClasses::NumberedClasses(const DataSpec& data, const std::vector<std::string>& values)
    : by_value_(values.empty() ? data.classes : values), count_(data.classes.size()), ignore_(data.ignore) {}

std::int64_t NumberedClasses::class_of(double label, const std::function<std::string()>& where) const {
  if (ignore_ && label == static_cast<double>(*ignore_)) return ignored_label;
  const double place = by_value_.all_numbers() ? static_cast<double>(by_value_.find(label).value_or(-1)) : label;
  if (place >= 0 && place == std::trunc(place) && place < (count_ > 0 ? static_cast<double>(count_) : largest_class))
    return static_cast<std::int64_t>(place);
  throw DataError(
      where(),
      label != std::trunc(label)
          ? "a label is not a whole number; for measurements, set \"problem: regression\" in the job"
      : count_ > 0
          ? fmt::format("a label stands for none of the job's {} classes", count_)
          : "a label is negative or too large to be a class's number; list the labels under data.classes in the job",
      fmt::format("it is {}", label));
}

std::int64_t NamedClasses::class_of(std::string_view label, std::optional<double> number,
                                    const std::function<std::string()>& where) const {
  if (const auto found = vocabulary_.find(label, number)) return *found;
  if (number && (names_.empty() || number == ignore_)) return numbered_.class_of(*number, where);
  if (names_.empty())
    throw DataError(where(), "the labels are names, so the job must list them under data.classes",
                    fmt::format("one is \"{:.100}\"", label));
  throw DataError(where(), "a label is not among the job's data.classes",
                  fmt::format("it is \"{:.100}\"{}", label, suggest(label, names_)));
}

Classes name_classes(std::int64_t rows, const RowText& label, const RowText& where, const DataSpec& data) {
  if (data.multilabel())
    throw DataError("site.yml",
                    "a multilabel problem needs a table of labels or an array of them, and this dataset has one class "
                    "for each sample");
  const bool survey = data.use == DataSpec::Use::survey;
  Classes classes{.names = survey ? occurring(rows, label) : data.classes};
  if (survey && classes.names.empty()) return classes;
  const NamedClasses named(data, classes.names);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string text = label(row);
    classes.of_row.push_back(named.class_of(text, parse_number(text), [&] { return where(row); }));
  }
  return classes;
}

std::int64_t main_class(std::span<const std::int64_t> mask) {
  std::map<std::int64_t, std::size_t> counts{{0, 0}};
  for (const std::int64_t label : mask)
    if (label > 0) ++counts[label];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

}  // namespace muster::datasets
