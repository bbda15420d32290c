#include "core/plugins/version_range.hpp"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <regex>

#include <fmt/format.h>

#include <muster/error.hpp>

namespace muster {
namespace {

std::vector<std::uint64_t> numbers_of(const std::string& version) {
  std::vector<std::uint64_t> numbers;
  const std::string_view dotted = std::string_view(version).substr(0, version.find_first_not_of("0123456789."));
  for (const auto part : std::views::split(dotted, '.'))
    std::from_chars(part.data(), part.data() + part.size(), numbers.emplace_back());
  return numbers;
}

}  // namespace

VersionRange::VersionRange(std::string text) : text_(std::move(text)) {
  static const std::regex form(R"( *(>=|<=|==|!=|>|<|=)? *v?(\d{1,18}(\.\d{1,18})*)(\.[*x])? *)");
  if (text_ == "any" || text_ == "*") return;
  bool sound = !text_.empty() && text_.size() <= 200;
  for (const auto part : std::views::split(text_, ',')) {
    const std::string clause(part.begin(), part.end());
    std::smatch found;
    sound = sound && std::regex_match(clause, found, form);
    if (sound) bounds_.push_back({found.str(1), numbers_of(found.str(2))});
  }
  if (!sound)
    throw InputError(fmt::format(R"(must be versions such as "1.2", ">=1.2, <2" or "any", not "{:.200}")", text_));
}

bool VersionRange::takes(const std::string& version) const {
  return std::ranges::all_of(bounds_, [&](Bound bound) {
    std::vector<std::uint64_t> own = numbers_of(version);
    if (own.empty()) return false;
    const bool is_order = bound.relation.find_first_of("<>") != std::string::npos;
    if (is_order) bound.numbers.resize(std::max(own.size(), bound.numbers.size()));
    own.resize(bound.numbers.size());
    if (own == bound.numbers) return bound.relation != "!=" && bound.relation != "<" && bound.relation != ">";
    return bound.relation == "!=" || bound.relation.starts_with(own < bound.numbers ? '<' : '>');
  });
}

}  // namespace muster
