#pragma once

// With --json, a command's stdout holds JSON and nothing else, whether it succeeds or fails.

#include <string>

#include <nlohmann/json.hpp>

namespace muster::cli {

using Json = nlohmann::json;

void print_json(const Json& json);
/// Prints the command's one document, and then throws Error if there is a `failure`, which the document has as "error".
void print_json_and_fail(Json json, const std::string& failure);
/// For a command that has no JSON of its own: what it prints goes to stderr from now on.
void keep_stdout_for_json();
/// Prints {"error": ..., "exit_status": ...}, or with no `error` {"ok": true} for a command that has no JSON of its
/// own. It adds nothing to a document that has been printed.
void finish_json_output(const std::string& error = {}, int exit_status = 0);

}  // namespace muster::cli
