#include "schema/declarations.hpp"

#include <deque>

#include <nlohmann/json.hpp>

#include <muster/text.hpp>

#include "core/base/log.hpp"

namespace muster::cli {
namespace {

/// Puts a new row behind the last one of its nearest relatives, so that a mapping's keys stand together.
void add_declaration(std::vector<OptionRow>& rows, const OptionRow& row) {
  const auto same = [&](const OptionRow& other) { return other.name == row.name && other.form == row.form; };
  if (row.form == OptionRow::Form::unknown || std::ranges::any_of(rows, same)) return;
  for (std::string family = row.name;; family.erase(family.rfind('.'))) {
    const auto last = std::ranges::find_if(rows.rbegin(), rows.rend(), [&](const OptionRow& other) {
      return other.name == family || other.name.starts_with(family + ".");
    });
    if (last != rows.rend() || family.find('.') == std::string::npos) {
      rows.insert(last != rows.rend() ? last.base() : rows.end(), row);
      return;
    }
  }
}

std::vector<OptionRow> one_row_for_each_key(const std::vector<OptionRow>& rows) {
  std::vector<OptionRow> keys;
  for (const OptionRow& row : rows) {
    const auto known = std::ranges::find(keys, row.name, &OptionRow::name);
    if (known == keys.end()) {
      keys.push_back(row);
      continue;
    }
    known->value += "; or " + row.value;
    if (known->fallback.empty()) known->fallback = row.fallback;
  }
  return keys;
}

}  // namespace

std::vector<OptionRow> declarations_of(const std::function<void(OptionReader&)>& read, Catalog& catalog) {
  std::vector<OptionRow> rows;
  std::set<std::string> explored;
  for (std::deque<OptionForks> readings(1); !readings.empty(); readings.pop_front()) {
    OptionForks& forks = readings.front();
    Setting nothing;
    OptionSource source{.catalog = &catalog, .describing = &forks};
    OptionReader reader(nothing, "an empty entry", source);
    try {
      read(reader);
    } catch (const std::exception& error) {
      // The code has balked at a placeholder. What it declared until then still counts.
      Log("options").write(LogLevel::debug, error.what());
    }
    for (const OptionRow& row : reader.rows()) add_declaration(rows, row);
    // A fork is explored once, from the first reading that meets it, which keeps the number of readings linear.
    for (const auto& [fork, count] : forks.met)
      if (explored.insert(fork).second)
        for (std::size_t answer = 1; answer < count; ++answer)
          readings.emplace_back(OptionForks{.answers = forks.answers}).answers[fork] = answer;
  }
  return rows;
}

std::vector<OptionRow> declarations_of(const ComponentType& type, Catalog& catalog) {
  return declarations_of([&type](OptionReader& reader) { type.make(reader); }, catalog);
}

void print_declarations(const std::vector<OptionRow>& rows) {
  for (const OptionRow& row : one_row_for_each_key(rows)) {
    const std::string fallback =
        row.fallback.empty() ? "" : (row.fallback == "required" ? "; " : "; default ") + row.fallback;
    fmt::print("\n  {}: {}\n      {}\n", printable(row.name), printable(row.value + fallback), printable(row.help));
  }
}

nlohmann::json declarations_as_json(const std::vector<OptionRow>& rows) {
  auto list = nlohmann::json::array();
  for (const OptionRow& row : one_row_for_each_key(rows))
    list.push_back({{"name", row.name}, {"type", row.value}, {"default", row.fallback}, {"help", row.help}});
  return list;
}

}  // namespace muster::cli
