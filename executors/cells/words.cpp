#include "cells/words.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <ranges>

namespace muster::datasets {
namespace {

bool is_word(std::string_view text, std::string_view word) {
  return std::ranges::equal(
      text, word, [](unsigned char one, unsigned char other) { return std::tolower(one) == std::tolower(other); });
}

/// Keys that occur twice are left out.
template <class Key>
std::map<Key, std::int64_t> unambiguous(const std::multimap<Key, std::int64_t>& places) {
  std::map<Key, std::int64_t> kept;
  for (const auto& [key, place] : places)
    if (places.count(key) == 1) kept.emplace(key, place);
  return kept;
}

}  // namespace

std::string_view without_spaces_around(std::string_view text) {
  for (std::size_t before = 0; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view space : {" ", "\t", "\u00a0"}) {
      if (text.starts_with(space)) text.remove_prefix(space.size());
      if (text.ends_with(space)) text.remove_suffix(space.size());
    }
  }
  return text;
}

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(
      0, std::ranges::find_if(text, [](char letter) { return letter == '\n' || letter == '\r'; }) - text.begin());
  text.remove_prefix(line.size());
  text.remove_prefix(text.starts_with("\r\n") ? 2 : std::min<std::size_t>(text.size(), 1));
  return line;
}

std::string lower(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return text;
}

std::string heading(std::string_view cell) {
  std::string name;
  while (!cell.empty())
    if (const std::string_view line = trimmed(take_line(cell)); !line.empty())
      name.append(name.empty() ? "" : " ").append(line);
  return name;
}

bool same_heading(std::string_view one, std::string_view other) {
  const auto letters = [](std::string_view name) {
    return name | std::views::filter([](char letter) { return letter != ' ' && letter != '_' && letter != '-'; }) |
           std::views::transform([](unsigned char letter) { return std::tolower(letter); });
  };
  return std::ranges::equal(letters(one), letters(other));
}

std::optional<std::size_t> find_heading(const Names& headings, const std::string& wanted) {
  if (const auto found = std::ranges::find(headings, wanted); found != headings.end()) return found - headings.begin();
  for (const auto same : {is_word, same_heading}) {
    const auto matches = [&](const std::string& name) { return same(name, wanted); };
    if (std::ranges::count_if(headings, matches) == 1)
      return std::ranges::find_if(headings, matches) - headings.begin();
  }
  return std::nullopt;
}

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  double number = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), number);
  if (fault == std::errc() && end == text.end() && std::isfinite(number)) return number;
  if (is_word(text, "true")) return 1;
  return is_word(text, "false") ? std::optional(0.0) : std::nullopt;
}

std::optional<double> parse_answer(std::string_view text) {
  if (is_word(text, "yes")) return 1;
  return is_word(text, "no") ? std::optional(0.0) : std::nullopt;
}

Vocabulary::Vocabulary(const Names& words) {
  std::multimap<double, std::int64_t> numbers;
  std::multimap<std::string, std::int64_t> lowered;
  for (std::int64_t place = 0; const std::string& word : words) {
    if (const auto number = parse_number(word)) numbers.emplace(*number, place);
    lowered.emplace(lower(word), place);
    words_.emplace(word, place++);
  }
  // Codes such as 1.1 and 1.10 are equal as numbers, so they match only as they are spelled.
  numbers_ = unambiguous(numbers);
  lowered_ = unambiguous(lowered);
}

std::optional<std::int64_t> Vocabulary::find(std::string_view word, std::optional<double> number) const {
  if (const auto found = words_.find(word); found != words_.end()) return found->second;
  if (const auto place = number ? find(*number) : std::nullopt) return place;
  if (const auto found = lowered_.find(lower(std::string(word))); found != lowered_.end()) return found->second;
  // Among more than two categories, 1 and 0 need not stand for yes and no.
  if (words_.size() != 2) return std::nullopt;
  if (const auto answer = parse_answer(word)) return find(0.0) && find(1.0) ? find(*answer) : std::nullopt;
  if ((number != 0.0 && number != 1.0) || !lowered_.contains("yes") || !lowered_.contains("no")) return std::nullopt;
  return lowered_.at(number == 1.0 ? "yes" : "no");
}

std::optional<std::int64_t> Vocabulary::find(double number) const {
  const auto found = numbers_.find(number);
  return found == numbers_.end() || std::isnan(number) ? std::nullopt : std::optional(found->second);
}

}  // namespace muster::datasets
