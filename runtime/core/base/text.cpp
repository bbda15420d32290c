#include <algorithm>
#include <cctype>
#include <cmath>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <fnmatch.h>

#include <muster/text.hpp>

namespace muster {
namespace {

/// Insertions, deletions, substitutions and swaps of neighbours, ignoring case.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](std::size_t i, std::size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) == std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost.back().back();
}

}  // namespace

bool matches_any(const std::vector<std::string>& patterns, const std::string& name) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) {
    return pattern == name || fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::string nearest_spelling(std::string_view word, const std::vector<std::string>& candidates) {
  std::string nearest;
  std::size_t least = word.size() < 5 ? 2 : 3;
  for (const std::string& candidate : candidates) {
    if (word.size() > candidate.size() + least) continue;
    if (const std::size_t distance = edit_distance(word, candidate); distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::string suggest(std::string_view word, const std::vector<std::string>& candidates) {
  if (candidates.empty()) return "; there are none";
  const std::string nearest = nearest_spelling(word, candidates);
  return nearest.empty() ? "; choose from " + list_names(candidates, 40)
                         : fmt::format("; did you mean \"{}\"?", nearest);
}

std::string list_names(const std::vector<std::string>& names, std::size_t most) {
  if (names.size() <= most) return fmt::to_string(fmt::join(names, ", "));
  return fmt::format("{} and {} more", fmt::join(std::span(names).first(most), ", "), names.size() - most);
}

std::string csv_cell(std::string_view text) {
  const bool number =
      text.size() > 1 && text.find_first_not_of("0123456789.", 1) == std::string_view::npos && text.front() == '-';
  std::string cell = text.find_first_of("=+-@\t\r") == 0 && !number ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return cell.find_first_of(",;\"\r\n") == std::string::npos ? cell : "\"" + cell + "\"";
}

std::string csv_cell(double number) { return std::isnan(number) ? "" : fmt::to_string(number); }

}  // namespace muster
