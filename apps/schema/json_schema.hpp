#pragma once

#include <string>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/job/option_reader.hpp"

namespace muster::cli {

/// A JSON Schema (draft 7, which editors know best) for a file with these keys, and with the options of the catalog's
/// types wherever a component's entry stands. It lets any other type pass, since a site may have a plugin for it.
nlohmann::json json_schema(const std::string& title, const std::vector<OptionRow>& keys, Catalog& catalog);

}  // namespace muster::cli
