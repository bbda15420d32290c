#include "core/base/secrets.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <ranges>
#include <vector>

#include <fmt/format.h>

namespace muster {
namespace {

constexpr std::string_view mark = "[secret]";
constexpr std::size_t shortest_hidden = 4;
constexpr std::size_t shortest_unmistakable = 8;

// They belong to the process, as its environment does: any log or message could otherwise miss one.
std::mutex secrets_mutex;
std::vector<std::string> secrets_longest_first;
std::atomic<bool> any_secret = false;

void add_form(const std::string& form, std::size_t shortest) {
  if (form.size() < shortest || std::ranges::count(secrets_longest_first, form) > 0) return;
  secrets_longest_first.push_back(form);
  std::ranges::sort(secrets_longest_first, std::greater(), &std::string::size);
  any_secret = true;
}

}  // namespace

void keep_secret(const std::string& value) {
  const std::scoped_lock lock(secrets_mutex);
  add_form(value, shortest_hidden);
  // A message may quote it with escapes, or quote one line of a key file.
  const std::string quoted = fmt::format("{:?}", value);
  add_form(quoted.substr(1, quoted.size() - 2), shortest_unmistakable);
  for (const auto part : std::views::split(value, '\n')) {
    const std::string line(part.begin(), part.end());
    add_form(line.substr(0, line.find_last_not_of(" \r") + 1), shortest_unmistakable);
  }
}

bool has_secrets() { return any_secret; }

std::string without_secrets(std::string_view text) {
  std::string shown(text);
  if (!any_secret) return shown;
  const std::scoped_lock lock(secrets_mutex);
  for (const std::string& secret : secrets_longest_first) {
    std::string rest;
    std::size_t from = 0;
    for (std::size_t at = 0; (at = shown.find(secret, from)) != std::string::npos; from = at + secret.size())
      rest.append(shown, from, at - from).append(mark);
    if (from > 0) shown = rest.append(shown, from);
  }
  return shown;
}

Value without_secrets_in(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return without_secrets(*text);
  return any_secret && holds_secret(to_string(value)) ? Value(std::string(mark)) : value;
}

bool holds_secret(std::string_view bytes) {
  const std::scoped_lock lock(secrets_mutex);
  return std::ranges::any_of(secrets_longest_first, [&](const std::string& secret) {
    return secret.size() >= shortest_unmistakable && bytes.find(secret) != std::string_view::npos;
  });
}

}  // namespace muster
