#pragma once

#include "admin.hpp"

namespace muster::cli {

/// A string without its quotes, and any other value as JSON.
inline std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

/// Prints the server's answer about a job, as a table or as it is.
void print_status(const Json& status, bool json);

}  // namespace muster::cli
