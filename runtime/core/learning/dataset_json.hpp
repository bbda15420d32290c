#pragma once

#include <muster/dataset.hpp>

#include "core/job/component_entry.hpp"

namespace muster {

/// See Context::dataset_json.
std::string entry_as_json(const ComponentEntry& dataset, const DataSpec& job, Catalog& catalog,
                          const std::filesystem::path& folder);

}  // namespace muster
