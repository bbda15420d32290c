#include "csv_writer.hpp"

#include <muster/files.hpp>

#include "text_file.hpp"

namespace muster::datasets {

void write_csv(const std::filesystem::path& file, const CsvLayout& layout, const Names& headings,
               const std::vector<Texts>& columns, std::span<const std::int64_t> rows) {
  std::string text = layout.preamble;
  const std::string special{'"', '\r', '\n', layout.delimiter};
  const auto add_line = [&](const auto& cell_at) {
    for (std::size_t index = 0; index < headings.size(); ++index) {
      const std::string_view cell = cell_at(index);
      const bool quoted = layout.quotes && cell.find_first_of(special) != std::string_view::npos;
      text.append(quoted ? 1 : 0, '"');
      for (const char letter : cell) text.append(quoted && letter == '"' ? 2 : 1, letter);
      text.append(quoted ? 1 : 0, '"') += index + 1 == headings.size() ? '\n' : layout.delimiter;
    }
  };
  if (layout.header) add_line([&](std::size_t index) { return std::string_view(headings[index]); });
  for (const std::int64_t row : rows) add_line([&](std::size_t index) { return columns[index].at(row); });
  std::string encoded;
  if (!layout.encoding.empty() && !Recoder("UTF-8", layout.encoding).convert(text, encoded))
    throw DataError(file, "a table cannot be written in its own encoding");
  save_file(file, Bytes::copy_of(layout.encoding.empty() ? text : encoded));
}

}  // namespace muster::datasets
