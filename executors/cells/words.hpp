#pragma once

// Lines, headings, numbers and categories, as people type them.

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace muster::datasets {

using Names = std::vector<std::string>;

/// Without the spaces around it, the non-breaking ones of spreadsheets included.
std::string_view without_spaces_around(std::string_view text);
/// The same, and quick for a cell that has none, as nearly all are.
inline std::string_view trimmed(std::string_view text) {
  const auto is_plain = [](char letter) { return static_cast<signed char>(letter) > ' '; };
  return text.empty() || (is_plain(text.front()) && is_plain(text.back())) ? text : without_spaces_around(text);
}
/// Takes the first line off `text`, however it ends.
std::string_view take_line(std::string_view& text);
/// A column's name: trimmed, and with a space for each line break.
std::string heading(std::string_view cell);
/// Of ASCII letters.
std::string lower(std::string text);

/// Whether two headings differ at most in case, spaces, hyphens and underscores, as "Patient Id" and patient_id do.
bool same_heading(std::string_view one, std::string_view other);
/// The place of `wanted` among the headings: itself, or else the only one that differs in case, or else the only one
/// that is the same_heading.
std::optional<std::size_t> find_heading(const Names& headings, const std::string& wanted);

/// The whole of `text` as a finite number with a decimal point. True and false, in any case, are 1 and 0.
std::optional<double> parse_number(std::string_view text);
/// Yes and no, in any case, as 1 and 0.
std::optional<double> parse_answer(std::string_view text);

/// Finds words in a list. Numbers match by value, since a spreadsheet may write 1 as 1.0. Case counts only between
/// words of the list that differ in nothing else, and yes and no match 1 and 0 where the list lacks those.
class Vocabulary {
 public:
  explicit Vocabulary(const Names& words);
  /// `number` is what the word means as one, if anything.
  std::optional<std::int64_t> find(std::string_view word, std::optional<double> number) const;
  std::optional<std::int64_t> find(std::string_view word) const { return find(word, parse_number(word)); }
  /// Among the numbers alone.
  std::optional<std::int64_t> find(double number) const;
  bool all_numbers() const { return !words_.empty() && numbers_.size() == words_.size(); }

 private:
  std::map<std::string, std::int64_t, std::less<>> words_;
  std::map<std::string, std::int64_t> lowered_;
  std::map<double, std::int64_t> numbers_;
};

}  // namespace muster::datasets
