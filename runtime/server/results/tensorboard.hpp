#pragma once

#include "store/records.pb.h"
#include "wire/file_set.hpp"

namespace muster {

/// A point of a curve that is reported now, as a record of an event file.
std::string point_event(std::string_view name, double value, std::int64_t step);

/// Adds tensorboard/: the metrics by round, of all sites together and of each, and the records in `points_folder`.
/// Each file only grows from one download to the next, so a TensorBoard that is running goes on with it.
void add_tensorboard(FileSet& files, const std::vector<proto::RoundRecord>& attempts,
                     const std::filesystem::path& points_folder);

}  // namespace muster
