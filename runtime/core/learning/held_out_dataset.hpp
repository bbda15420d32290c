#pragma once

#include <memory>

#include <muster/dataset.hpp>
#include <muster/options.hpp>

namespace muster {

/// Gives a format that knows nothing of it the `holdout` in its `entry`. A row goes by its group if the holdout names
/// one, and otherwise by its inputs.
std::shared_ptr<Dataset> with_holdout(std::shared_ptr<Dataset> dataset, Options& entry);

}  // namespace muster
