#pragma once

#include "source.hpp"

namespace muster::datasets {

/// `columns` has the cells below each of the `headings`.
void write_csv(const std::filesystem::path& file, const CsvLayout& layout, const Names& headings,
               const std::vector<Texts>& columns, std::span<const std::int64_t> rows);

}  // namespace muster::datasets
