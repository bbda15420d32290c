#include "source.hpp"

#include <fmt/format.h>

namespace muster::datasets {

void refuse_title(const std::string& place, const Names& expected, const Names& header,
                  const std::vector<std::pair<std::int64_t, Names>>& below) {
  const auto is_header = [&](const Names& cells) {
    return std::ranges::any_of(expected,
                               [&](const std::string& name) { return find_heading(cells, name).has_value(); });
  };
  if (is_header(header)) return;
  for (const auto& [line, cells] : below)
    if (is_header(cells))
      throw DataError(
          place, fmt::format("a table has a title above its header; set \"skip_rows: {}\" for the dataset", line - 1));
}

Names numbered_headings(std::size_t count) {
  Names headings;
  while (headings.size() < count) headings.push_back(fmt::format("#{}", headings.size()));
  return headings;
}

}  // namespace muster::datasets
