#include "labels.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <set>

#include <fmt/format.h>
#include <strings.h>

#include <muster/text.hpp>

namespace muster::datasets {
namespace {

/// In a survey, numbers with more values than this are taken for measurements.
constexpr std::size_t most_numbered_classes = 100;
constexpr double largest_class = 1e9;

/// In order of value if all are numbers, and otherwise of text. Empty for measurements.
std::vector<std::string> occurring(std::int64_t rows, const RowText& label, char decimal) {
  std::set<std::string> words;
  std::set<double> numbers;
  for (std::int64_t row = 0; row < rows; ++row) {
    std::string text = label(row);
    const auto number = parse_number(text, decimal);
    if (number && std::isalpha(static_cast<unsigned char>(text.front())) == 0)
      numbers.insert(*number);
    else
      words.insert(std::move(text));
  }
  const auto whole = [](double number) { return number == std::trunc(number); };
  if (words.empty() && (numbers.size() > most_numbered_classes || !std::ranges::all_of(numbers, whole))) return {};
  std::vector<std::string> names;
  names.reserve(numbers.size() + words.size());
  for (const double number : numbers) names.push_back(fmt::to_string(number));
  names.insert(names.end(), words.begin(), words.end());
  return names;
}

}  // namespace

std::optional<double> parse_number(std::string_view text, char decimal) {
  if (text.size() == 4 && strncasecmp(text.data(), "true", text.size()) == 0) return 1;
  if (text.size() == 5 && strncasecmp(text.data(), "false", text.size()) == 0) return 0;
  if (decimal != '.') {
    if (text.find('.') != std::string_view::npos) return std::nullopt;
    std::string plain(text);
    std::ranges::replace(plain, decimal, '.');
    return parse_number(plain);
  }
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  return fault == std::errc() && end == text.end() && std::isfinite(number) ? std::optional(number) : std::nullopt;
}

Vocabulary::Vocabulary(const std::vector<std::string>& words) {
  std::set<double> repeated;
  for (std::int64_t place = 0; const std::string& word : words) {
    if (const auto number = parse_number(word); number && !numbers_.emplace(*number, place).second)
      repeated.insert(*number);
    words_.emplace(word, place++);
  }
  // Codes such as 1.1 and 1.10 are equal as numbers, so they match only as they are spelled.
  for (const double number : repeated) numbers_.erase(number);
}

std::optional<std::int64_t> Vocabulary::find(std::string_view word, char decimal) const {
  if (const auto found = words_.find(word); found != words_.end()) return found->second;
  const auto number = parse_number(word, decimal);
  return number ? find(*number) : std::nullopt;
}

std::optional<std::int64_t> Vocabulary::find(double number) const {
  const auto found = numbers_.find(number);
  return found == numbers_.end() || std::isnan(number) ? std::nullopt : std::optional(found->second);
}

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

Classes name_classes(std::int64_t rows, const RowText& label, const RowText& where, const DataSpec& data,
                     char decimal) {
  const bool survey = data.use == DataSpec::Use::survey;
  Classes classes{.names = survey ? occurring(rows, label, decimal) : data.classes};
  if (survey && classes.names.empty()) return classes;
  const Vocabulary vocabulary(classes.names);
  const NumberedClasses numbered(data);
  for (std::int64_t row = 0; row < rows; ++row) {
    const std::string text = label(row);
    const auto number = parse_number(text, decimal);
    if (const auto found = vocabulary.find(text, decimal))
      classes.of_row.push_back(*found);
    else if (number && (classes.names.empty() || number == data.ignore))
      classes.of_row.push_back(numbered.class_of(*number, [&] { return where(row); }));
    else if (classes.names.empty())
      throw DataError(where(row), "the labels are names, so the job must list them under data.classes",
                      fmt::format("one is \"{:.100}\"", text));
    else
      throw DataError(where(row), "a label is not among the job's data.classes",
                      fmt::format("it is \"{:.100}\"{}", text, suggest(text, classes.names)));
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
