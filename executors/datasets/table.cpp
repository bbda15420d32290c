#include "table.hpp"

#include <cmath>

#include <dlfcn.h>
#include <fmt/format.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "csv_header.hpp"
#include "row_hash.hpp"

namespace muster::datasets {
namespace {

namespace fs = std::filesystem;

constexpr float missing = std::numeric_limits<float>::quiet_NaN();

/// Arrow brings dozens of libraries, which a process that reads no table is spared.
ReadCells load_arrow() {
  void* library = dlopen((install_prefix() / "lib/muster/support/arrow.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw DataError(dlerror(), "the table reader cannot be loaded");  // NOLINT(concurrency-mt-unsafe): per thread
  return reinterpret_cast<ReadCells>(dlsym(library, "muster_read_cells"));
}

}  // namespace

Dialect Dialect::read(Options& options, bool parquet) {
  Dialect dialect{
      .parquet = parquet,
      .na = options.get<std::vector<std::string>>("na", {"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"},
                                                  "what stands for a missing cell, beside an empty one")};
  if (parquet) return dialect;
  const auto delimiter = options.optional<std::string>("delimiter", "one character, or tab; by default, the header's");
  if (delimiter) dialect.delimiter = *delimiter == "tab" || *delimiter == "\\t" ? '\t' : (*delimiter)[0];
  if (delimiter && dialect.delimiter != '\t' && (delimiter->size() != 1 || delimiter->find_first_of("\"\r\n") == 0))
    options.reject("delimiter", "\"delimiter\" must be one character, such as \";\", or tab");
  dialect.decimal = options.choice("decimal", {".", ","}, "the decimal mark, in quotes").front();
  dialect.skip_rows = options.get("skip_rows", 0, "the lines above the header", at_least(0));
  return dialect;
}

Table::Table(const fs::path& file, Dialect dialect, const std::string& expected)
    : header_(file), dialect_(std::move(dialect)) {
  const CellSource source = dialect_.parquet ? CellSource{file} : find_header(file, dialect_, expected);
  if (!dialect_.parquet) header_ += fmt::format(":{}", source.header_line);
  load_arrow()(source, cells_);
  for (const std::string& name : cells_->names()) names_.push_back(heading(name));
  for (const std::string& mark : dialect_.na)
    if (const auto number = parse_number(mark, mark.find(',') == std::string::npos ? '.' : ',');
        number && std::isalpha(static_cast<unsigned char>(mark.front())) == 0)
      na_numbers_.push_back(*number);
}

bool Table::is_na(double number) const {
  // A Parquet file's column can hold f32 values.
  return std::isnan(number) || std::ranges::any_of(na_numbers_, [&](double mark) {
           return number == mark || number == static_cast<float>(mark);
         });
}

std::optional<double> Table::number_of(const Cell& cell) const {
  std::optional<double> number = missing;
  if (const auto* real = std::get_if<double>(&cell)) number = *real;
  if (const auto* whole = std::get_if<std::int64_t>(&cell)) number = static_cast<double>(*whole);
  if (const auto* text = std::get_if<std::string_view>(&cell); text != nullptr && !is_na(trimmed(*text)))
    number = parse_number(trimmed(*text), dialect_.decimal);
  return number && is_na(*number) ? missing : number;
}

std::optional<std::vector<double>> Table::exact_numbers(const std::string& column) const {
  std::vector<double> values;
  for (const Cell& cell : cells_of(column)) {
    const auto number = number_of(cell);
    if (!number) return std::nullopt;
    values.push_back(*number);
  }
  return values;
}

std::vector<std::uint64_t> Table::row_hashes(const std::set<std::string>& without) const {
  std::vector<std::uint64_t> hashes(size());
  for (int index = 0; index < std::ssize(names_); ++index) {
    const std::string& name = names_[index];
    if (without.contains(name) || matches_any({"", "Unnamed: *", "__index_level_*"}, name)) continue;
    const std::uint64_t column = hash_of(lower(name));
    for (auto hash = hashes.begin(); const Cell& cell : cells_->column(index)) {
      const auto number = number_of(cell);
      *hash++ += number ? hash_of(column, static_cast<float>(*number))
                        : scattered(column + hash_of(trimmed(std::get<std::string_view>(cell))));
    }
  }
  return hashes;
}

std::string Table::heading_of(const std::string& column) const {
  if (std::ranges::count(names_, column) > 0 || std::ranges::count(names_, lower(column), lower) != 1) return column;
  return *std::ranges::find(names_, lower(column), lower);
}

std::vector<Cell> Table::cells_of(const std::string& column) const {
  const auto found = std::ranges::find(names_, heading_of(column));
  if (found == names_.end())
    throw DataError(header_, fmt::format("a table has no column \"{}\"", column), suggest(column, names_).substr(2));
  if (std::ranges::count(names_, column) > 1)
    throw DataError(header_, fmt::format("a table has two columns \"{}\"", column));
  return cells_->column(static_cast<int>(found - names_.begin()));
}

void Table::reject_number(const std::string& column, std::int64_t row, std::string_view text) const {
  const char other = dialect_.decimal == '.' ? ',' : '.';
  std::string cause =
      "what is not a number; write numbers as in -1200.5, or list its categories under data.categorical in the job, or "
      "the mark of a missing cell "
      "under \"na\" for the dataset";
  if (parse_number(text, other) && !parse_number(text, dialect_.decimal))
    cause = fmt::format(
        "a number with \"{0}\", which may mark decimals or thousands; for decimals, set decimal: \"{0}\" for the "
        "dataset, and otherwise save it without",
        other);
  else if (parse_number(text, dialect_.decimal))
    cause = "a number too large for f32";
  throw DataError(cells_->where(row), fmt::format("the column \"{}\" holds {}", column, cause),
                  fmt::format("it is \"{:.100}\"", text));
}

std::vector<float> Table::numbers(const std::string& column) const {
  std::vector<float> values;
  values.reserve(size());
  for (const Cell& cell : cells_of(column)) {
    const auto number = number_of(cell);
    if (!number || std::abs(*number) > std::numeric_limits<float>::max())
      reject_number(column, std::ssize(values), text_of(cell, Vocabulary({})).value_or(""));
    values.push_back(static_cast<float>(*number));
  }
  return values;
}

std::vector<float> Table::required_numbers(const std::string& column) const {
  std::vector<float> values = numbers(column);
  if (const auto gap = std::ranges::find_if(values, [](float value) { return std::isnan(value); }); gap != values.end())
    throw DataError(cells_->where(gap - values.begin()),
                    fmt::format("a row has no value in the column \"{}\"", column));
  return values;
}

std::optional<std::string> Table::text_of(const Cell& cell, const Vocabulary& not_missing) const {
  if (const auto number = na_numbers_.empty() ? std::nullopt : number_of(cell); number && std::isnan(*number)) {
    const auto listed = [&](const auto& held) {
      if constexpr (std::is_same_v<decltype(held), const std::string_view&>)
        return not_missing.find(trimmed(held), dialect_.decimal).has_value();
      else if constexpr (std::is_arithmetic_v<std::decay_t<decltype(held)>>)
        return not_missing.find(static_cast<double>(held)).has_value();
      else
        return false;
    };
    if (!std::visit(listed, cell)) return std::nullopt;
  }
  if (const auto* whole = std::get_if<std::int64_t>(&cell)) return std::to_string(*whole);
  if (const auto* real = std::get_if<double>(&cell); real != nullptr && !std::isnan(*real))
    return fmt::to_string(*real);
  const auto* text = std::get_if<std::string_view>(&cell);
  if (text == nullptr || (is_na(trimmed(*text)) && !not_missing.find(trimmed(*text)))) return std::nullopt;
  return std::string(trimmed(*text));
}

std::vector<float> Table::categories(const std::string& column, const std::vector<std::string>& categories) const {
  const Vocabulary vocabulary(categories);
  std::vector<float> places;
  for (const Cell& cell : cells_of(column)) {
    const auto text = text_of(cell, vocabulary);
    const auto place = text ? vocabulary.find(*text, dialect_.decimal) : std::nullopt;
    if (text && !place)
      throw DataError(cells_->where(std::ssize(places)),
                      fmt::format("the column \"{}\" holds a category that the job does not list", column),
                      fmt::format("it is \"{:.100}\"{}", *text, suggest(*text, categories)));
    places.push_back(place ? static_cast<float>(*place) : missing);
  }
  return places;
}

std::vector<std::string> Table::texts(const std::string& column, const std::vector<std::string>& not_missing) const {
  const Vocabulary vocabulary(not_missing);
  std::vector<std::string> texts;
  for (const Cell& cell : cells_of(column)) {
    auto text = text_of(cell, vocabulary);
    if (!text)
      throw DataError(cells_->where(std::ssize(texts)), fmt::format("a row has no value in the column \"{}\"", column));
    texts.push_back(std::move(*text));
  }
  return texts;
}

Classes Table::classes(const std::string& column, const DataSpec& data) const {
  const std::vector<std::string> labels = texts(column, data.classes);
  return name_classes(
      size(), [&](std::int64_t row) { return labels[row]; }, [&](std::int64_t row) { return cells_->where(row); }, data,
      dialect_.decimal);
}

}  // namespace muster::datasets
