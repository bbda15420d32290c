#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "terminal/table.hpp"

namespace muster::cli {

struct DataSplit {
  /// A site.yml that names the dataset.
  std::filesystem::path config;
  std::string dataset;
  std::size_t sites = 0;
  /// Without it, each site gets an equal, random share.
  std::optional<double> dirichlet;
  std::uint64_t seed = 1;
  std::filesystem::path out;
};

/// Writes `out`/site-N/site.yml and its data for each site. Every sample of every split goes to exactly one site.
/// Returns a table of each site's class counts. Throws InputError.
std::vector<Row> split_dataset(const DataSplit& request);

}  // namespace muster::cli
