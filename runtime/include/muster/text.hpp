#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace muster {

/// Whether `name` equals one of the patterns, or fits one as a shell glob (`*`, `?`, `[...]`).
bool matches_any(const std::vector<std::string>& patterns, const std::string& name);

inline bool is_glob(std::string_view name) { return name.find_first_of("*?[") != std::string_view::npos; }

/// The candidate that `word` is probably a misspelling of, or an empty string.
std::string nearest_spelling(std::string_view word, const std::vector<std::string>& candidates);

/// The end of a message about an unknown word: `; did you mean "x"?`, or else the candidates.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

/// As in "site-1, site-2 and 40 more".
std::string list_names(const std::vector<std::string>& names, std::size_t most = 8);

/// As in "1 site" and "3 sites", for a noun that takes an "s".
template <class Count>
std::string plural(Count count, std::string_view noun) {
  return std::to_string(count) + " " + std::string(noun) + (count == 1 ? "" : "s");
}

/// A CSV cell that a spreadsheet shows as this very text, and never runs as a formula.
std::string csv_cell(std::string_view text);
/// A CSV cell that is empty for NaN.
std::string csv_cell(double number);

}  // namespace muster
