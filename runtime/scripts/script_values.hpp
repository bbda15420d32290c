#pragma once

// Metrics and metadata on their way to and from a script. Metrics cross as text, since JSON has no NaN.

#include "scripts/script.hpp"

namespace muster::python {

Json json_of(const Metadata& metadata);
Json json_of(const Metrics& metrics);
Metadata metadata_in(const Json& json);
Metrics metrics_in(const Json& json);
double number_in(const Json& text);

}  // namespace muster::python
