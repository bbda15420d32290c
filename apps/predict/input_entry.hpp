#pragma once

#include <muster/dataset.hpp>

#include "core/job/setting.hpp"

namespace muster::cli {

/// The entry that site.yml would have for `input`, as its `test` split. `reading` has the options of the dataset that
/// the input is like, as from SiteConfig::reading_of, or is empty.
Setting input_entry(const std::filesystem::path& input, const DataSpec& data, const Setting& reading);

bool is_table(const Setting& entry);

}  // namespace muster::cli
