#include "findings.hpp"

#include <charconv>
#include <cmath>

#include <fmt/ranges.h>

#include <muster/text.hpp>

namespace muster::analysis {
namespace {

std::size_t letters_in(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xc0U) != 0x80; });
}

}  // namespace

void Findings::note(const std::string& sentence) {
  if (std::ranges::count(notes_, sentence) == 0) notes_.push_back(sentence);
}

void Findings::warn(const std::string& sentence) {
  note(sentence);
  warnings_.push_back(name_ + ": " + sentence);
}

void Findings::add_csv(const std::string& file, const Grid& rows) {
  std::string& text = files_[file];
  for (const Names& row : rows) {
    for (const std::string& cell : row) {
      // csv_cell would take -1e-05 for a formula.
      double number = 0;
      const bool is_number =
          std::from_chars(cell.data(), cell.data() + cell.size(), number).ptr == cell.data() + cell.size() &&
          std::isfinite(number);
      text.append(is_number ? cell : csv_cell(cell)) += &cell == &row.back() ? '\n' : ',';
    }
  }
}

void Findings::add_json(const std::string& file, const Json& json) {
  files_[file] = json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

void Findings::show(const Grid& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const Names& row : rows)
    for (std::size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], letters_in(row[column]));
  show("");
  for (const Names& row : rows) {
    std::string line = row.front() + std::string(widths.front() - letters_in(row.front()), ' ');
    for (std::size_t column = 1; column < row.size(); ++column)
      line += std::string(widths[column] + 2 - letters_in(row[column]), ' ') + row[column];
    show(line.substr(0, line.find_last_not_of(' ') + 1));
  }
  show("");
}

std::string Findings::describe_rows() const {
  Names sites;
  Names silent;
  std::int64_t dropped = 0;
  for (const auto& [site, rows] : fit["sites"].items()) {
    sites.push_back(fmt::format("{} {}", site, rows["used"].dump()));
    dropped += rows["dropped"].is_null() ? 0 : rows["dropped"].get<std::int64_t>();
    if (rows["dropped"].is_null() && rows["used"] > 0) silent.push_back(site);
  }
  std::string text = fmt::format("Rows used: {} ({}).", fit["rows"].dump(), list_names(sites));
  if (silent.empty()) return dropped > 0 ? text + fmt::format(" Dropped for a missing value: {}.", dropped) : text;
  return text + fmt::format(" Dropped for a missing value: {}a number that is withheld at {}.",
                            dropped > 0 ? fmt::format("{}, and ", dropped) : "", list_names(silent));
}

void Findings::publish(Round& round, const std::string& folder) {
  show(describe_rows());
  for (const std::string& sentence : notes_) show("Note: " + sentence);
  Names silent;
  for (const auto& [site, rows] : fit["sites"].items())
    if (rows["dropped"].is_null()) silent.push_back(site);
  if (!silent.empty())
    note(fmt::format("The count of dropped rows is withheld at {}, by its min_count or its share_metrics.",
                     list_names(silent, 100)));
  fit["notes"] = notes_;
  add_json("fit.json", fit);
  for (const auto& [file, contents] : files_)
    round.save_file(fmt::format("{}/{}", folder, file), Bytes::copy_of(contents));
  for (const std::string& sentence : warnings_) round.warn(sentence);
  round.show("\n" + text_);
}

std::string number_cell(double number) { return std::isfinite(number) ? fmt::to_string(number) : ""; }

std::string count_cell(std::int64_t count) { return count < 0 ? "" : std::to_string(count); }

std::string shown(double number, int digits) {
  if (!std::isfinite(number)) return "NA";
  return std::abs(number) >= std::pow(10, digits - 1) && std::abs(number) < 1e10
             ? fmt::format("{:.0f}", number)
             : fmt::format("{:#.{}g}", number, digits);
}

std::string shown_p(double p) { return p < 2e-16 ? "<2e-16" : shown(p, 3); }

}  // namespace muster::analysis
