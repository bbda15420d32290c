#include "core/job/option_value.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include <muster/text.hpp>

namespace muster {
namespace {

constexpr std::array<std::pair<std::string_view, std::int64_t>, 5> units{
    {{"d", 86'400'000}, {"h", 3'600'000}, {"m", 60'000}, {"s", 1000}, {"ms", 1}}};
/// Far beyond any use, and small enough that a clock's reading plus it cannot overflow.
constexpr double longest_ms = 100 * 365 * 86'400'000.0;

/// Reads a number off the front of `text`.
template <class T>
std::optional<T> take_number(std::string_view& text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  T value{};
  const auto [end, fault] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (fault != std::errc() || !std::isfinite(static_cast<double>(value))) return std::nullopt;
  text.remove_prefix(end - text.data());
  return value;
}

template <class T>
std::optional<T> whole_text(std::string_view text) {
  const auto value = take_number<T>(text);
  return text.empty() ? value : std::nullopt;
}

std::optional<Value> parse_integer(std::string_view text) {
  if (const auto exact = whole_text<std::int64_t>(text)) return *exact;
  // "1e3" is a whole number, but "1.000" may have been meant as a thousand.
  const auto number = whole_text<double>(text);
  const bool scientific = text.find_first_of("eE") != std::string_view::npos;
  if (!number || !(scientific || text.ends_with(".0")) || *number != std::trunc(*number) || std::abs(*number) > 0x1p53)
    return std::nullopt;
  return static_cast<std::int64_t>(*number);
}

std::optional<Value> parse_duration(std::string_view text) {
  const auto count = take_number<double>(text);
  if (text.starts_with(' ')) text.remove_prefix(1);
  const auto* unit = std::ranges::find(units, text, &decltype(units)::value_type::first);
  if (!count || *count < 0 || unit == units.end()) return std::nullopt;
  const double milliseconds = *count * static_cast<double>(unit->second);
  if (milliseconds > longest_ms) return std::nullopt;
  return static_cast<std::int64_t>(std::llround(milliseconds));
}

std::optional<Value> parse_boolean(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  if (text == "true" || text == "yes" || text == "on") return true;
  if (text == "false" || text == "no" || text == "off") return false;
  return std::nullopt;
}

std::optional<Value> parse_as(OptionType type, const std::string& text) {
  switch (type) {
    case OptionType::boolean: return parse_boolean(text);
    case OptionType::integer: return parse_integer(text);
    case OptionType::number: return whole_text<double>(text);
    case OptionType::duration: return parse_duration(text);
    default: return text;
  }
}

std::optional<double> magnitude(const Value& value) {
  if (const auto* integer = std::get_if<std::int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* number = std::get_if<double>(&value)) return *number;
  return std::nullopt;
}

std::string format_bound(const OptionSpec& spec, double bound) {
  return spec.type == OptionType::duration ? format_duration(Duration(std::llround(bound))) : fmt::to_string(bound);
}

}  // namespace

double as_written(float value) { return whole_text<double>(fmt::to_string(value)).value_or(value); }

Value parse_option_value(const OptionSpec& spec, const std::string& text) {
  // A message that quoted such a value would end at that character.
  if (text.find('\0') != std::string::npos)
    throw InputError(
        R"(holds a NUL character, which YAML makes of \0 in double quotes; single quotes keep a backslash)");
  if (!spec.choices.empty() && std::ranges::find(spec.choices, text) == spec.choices.end())
    throw InputError(fmt::format("cannot be \"{}\"{}", text, suggest(text, spec.choices)));
  const auto value = parse_as(spec.type, text);
  const auto size = value ? magnitude(*value) : std::nullopt;
  if (size && *size > spec.range.max)
    throw InputError(fmt::format("must be at most {}, not {}", format_bound(spec, spec.range.max), text));
  if (!value || (size && (*size < spec.range.min || (spec.range.min_excluded && *size == spec.range.min))))
    throw InputError(fmt::format("must be {}, not \"{}\"", describe_option_value(spec), text));
  return *value;
}

std::string format_option_value(const OptionSpec& spec, const Value& value) {
  return spec.type == OptionType::duration ? format_duration(Duration(std::get<std::int64_t>(value)))
                                           : to_string(value);
}

std::string describe_option_value(const OptionSpec& spec) {
  if (!spec.choices.empty()) return "one of " + list_names(spec.choices, spec.choices.size());
  constexpr std::array nouns{"true or false", "a whole number", "a number",
                             "text",          "a path",         "a duration with a unit (ms, s, m, h, d)"};
  std::string text = nouns.at(static_cast<std::size_t>(spec.type));
  // The limits of a C++ type are not worth a mention until someone passes them.
  constexpr double notable = std::numeric_limits<int>::max();
  const bool has_min = spec.range.min > -notable;
  if (has_min) text += (spec.range.min_excluded ? " above " : " of at least ") + format_bound(spec, spec.range.min);
  if (spec.range.max < notable)
    text += (has_min ? " and at most " : " of at most ") + format_bound(spec, spec.range.max);
  return text;
}

std::string format_duration(Duration duration) {
  if (duration.count() == 0) return "0s";
  const auto* unit =
      std::ranges::find_if(units, [&](const auto& entry) { return duration.count() % entry.second == 0; });
  return fmt::format("{}{}", duration.count() / unit->second, unit->first);
}

}  // namespace muster
