#include "report/result_files.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include <muster/files.hpp>

#include "core/base/formats.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

/// The inverse of csv_cell, for files that Muster has written.
Grid parse_cells(std::string_view csv) {
  Grid grid;
  std::vector<std::string> row(1);
  bool quoted = false;
  for (std::size_t at = 0; at < csv.size(); ++at) {
    const char letter = csv[at];
    if (quoted && csv.substr(at, 2) == R"("")")
      row.back() += csv[at++];
    else if (letter == '"')
      quoted = !quoted;
    else if (quoted || (letter != ',' && letter != '\n'))
      row.back() += letter;
    else if (letter == ',')
      row.emplace_back();
    else
      grid.push_back(std::exchange(row, std::vector<std::string>(1)));
  }
  for (auto& cells : grid) {
    cells.resize(grid.front().size());
    for (std::string& cell : cells)
      if (cell.starts_with('\'') && cell.find_first_of("=+-@\t\r") == 1) cell.erase(0, 1);
  }
  return grid;
}

nlohmann::json read_versioned(const fs::path& file) {
  nlohmann::json json = parse_result_json(file, file_bytes(file).text());
  require_known_format(file, json.value("format", 0), result_format);
  return json;
}

std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> entries(fs::directory_iterator(folder, absent), fs::directory_iterator{});
  std::ranges::sort(entries);
  return entries;
}

/// Those that `order` names come first.
std::vector<ResultPart> parts_in(const fs::path& folder, const char* description,
                                 const std::vector<std::string>& order) {
  std::vector<ResultPart> parts;
  for (const fs::path& entry : sorted_entries(folder))
    if (exists(entry / description)) parts.push_back({entry.filename(), entry, read_versioned(entry / description)});
  std::ranges::stable_sort(parts, {}, [&](const ResultPart& part) { return std::ranges::find(order, part.name); });
  return parts;
}

}  // namespace

nlohmann::json parse_result_json(const fs::path& file, std::string_view text) {
  nlohmann::json json = nlohmann::json::parse(text, nullptr, false);
  if (!json.is_object()) throw InputError(file.string() + " is damaged: it is not the JSON that Muster wrote");
  return json;
}

std::string ResultTable::Line::text(const std::string& column) const {
  const auto& headings = table_->grid_.front();
  const auto found = std::ranges::find(headings, column);
  return found != headings.end() ? (*cells_)[found - headings.begin()] : "";
}

double ResultTable::Line::number(const std::string& column) const {
  const std::string cell = text(column);
  double value = NAN;
  std::from_chars(cell.data(), cell.data() + cell.size(), value);
  return value;
}

ResultTable::ResultTable(const fs::path& file)
    : csv_(exists(file) ? file_bytes(file).text() : ""), grid_(parse_cells(csv_)) {}

std::vector<ResultTable::Line> ResultTable::lines(const std::string& column, const std::string& text) const {
  std::vector<Line> found;
  for (std::size_t row = 1; row < grid_.size(); ++row)
    if (const Line line(*this, grid_[row]); column.empty() || line.text(column) == text) found.push_back(line);
  return found;
}

std::vector<std::string> ResultTable::texts(const std::string& column) const {
  std::vector<std::string> all;
  for (std::set<std::string> seen; const Line& line : lines())
    if (seen.insert(line.text(column)).second) all.push_back(line.text(column));
  return all;
}

ResultFolder::ResultFolder(fs::path from) : folder(std::move(from)), privacy(nlohmann::json::object()) {
  if (!exists(folder / "summary.json"))
    throw InputError(fmt::format("{} is not a result folder: it has no summary.json", folder.string()));
  summary = read_versioned(folder / "summary.json");
  if (exists(folder / "privacy.json")) privacy = read_versioned(folder / "privacy.json").at("sites");
  job = load_yaml(folder / "job.yml");
  if (const fs::path file = folder / "inference.json"; exists(file))
    model_method = parse_result_json(file, file_bytes(file).text()).value("method", "");
  std::vector<std::string> order{"test", "external", "val"};
  const Setting* server = job.find("server");
  if (const Setting* controllers = server != nullptr ? server->find("controllers") : nullptr)
    for (const Setting& controller : controllers->items)
      if (const Setting* name = controller.find("name")) order.push_back(name->text);
  analyses = parts_in(folder / "analyses", "fit.json", order);
  scores = parts_in(folder / "scores", "scores.json", order);
  for (const fs::path& file : sorted_entries(folder / "history"))
    if (file.extension() == ".csv") histories.push_back(file.stem());
  const std::array usual{"train", "val", "test", "external"};
  std::ranges::stable_sort(histories, {}, [&](const std::string& group) { return std::ranges::find(usual, group); });
}

}  // namespace muster::cli
