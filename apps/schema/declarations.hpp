#pragma once

#include <functional>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "core/job/option_reader.hpp"
#include "core/plugins/catalog.hpp"

namespace muster::cli {

/// The keys that `read` asks for, each before those below it. A key that can take two forms has a row for each.
/// `read` runs on an empty mapping, once for each answer at each of its forks, and may throw.
std::vector<OptionRow> declarations_of(const std::function<void(OptionReader&)>& read, Catalog& catalog);
/// The options that the type's constructor reads.
std::vector<OptionRow> declarations_of(const ComponentType& type, Catalog& catalog);

/// These two show a key once, with all of its forms.
void print_declarations(const std::vector<OptionRow>& rows);
nlohmann::json declarations_as_json(const std::vector<OptionRow>& rows);

}  // namespace muster::cli
