#pragma once

#include "dashboard/dashboard.hpp"
#include "steward/steward.hpp"

namespace muster::cli {

/// The page of a site's own data steward.
std::unique_ptr<PageApi> site_page(Steward steward);

}  // namespace muster::cli
