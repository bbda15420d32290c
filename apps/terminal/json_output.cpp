#include "terminal/json_output.hpp"

#include <cstdio>

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <muster/error.hpp>

namespace muster::cli {
namespace {

// Like stdout itself, these belong to the process.
bool has_printed_document = false;
int real_stdout = -1;

std::string text_of(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace

void print_json(const Json& json) {
  fmt::print("{}", text_of(json, 2));
  has_printed_document = true;
}

void print_json_and_fail(Json json, const std::string& failure) {
  if (!failure.empty()) json.update({{"error", failure}, {"exit_status", 1}});
  print_json(json);
  if (!failure.empty()) throw Error(failure);
}

void keep_stdout_for_json() {
  real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

void finish_json_output(const std::string& error, int exit_status) {
  if (has_printed_document || (error.empty() && real_stdout < 0)) return;
  std::fflush(stdout);
  if (real_stdout >= 0) dup2(real_stdout, STDOUT_FILENO);
  // On one line, so that it can follow those of `job watch`.
  std::fputs(
      text_of(error.empty() ? Json{{"ok", true}} : Json{{"error", error}, {"exit_status", exit_status}}, -1).c_str(),
      stdout);
}

}  // namespace muster::cli
