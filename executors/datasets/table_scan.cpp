#include "table_scan.hpp"

#include <fmt/format.h>

#include <muster/text.hpp>

#include "row_hash.hpp"
#include "summarizer.hpp"

namespace muster::datasets {
namespace {

/// A column that no one has said the type of.
struct UntypedColumn {
  /// Texts become their places in sorted order. Returns false if there are numbers too.
  bool settle(TypedColumn& column) const {
    if (texts.empty()) return true;
    const bool answers =
        std::ranges::all_of(texts, [](const auto& text) { return parse_answer(text.first).has_value(); });
    if (has_numbers && !answers) return false;
    std::vector<double> meanings(texts.size());
    for (const auto& [text, code] : texts) {
      meanings[code] = answers ? *parse_answer(text) : static_cast<double>(column.levels.size());
      if (!answers) column.levels.push_back(text);
    }
    for (std::size_t row = 0; row < is_text.size(); ++row)
      if (is_text[row]) column.values[row] = meanings[static_cast<std::size_t>(column.values[row])];
    return true;
  }

  /// For each row up to the last with text.
  std::vector<bool> is_text;
  /// Each with the value that stands for it until then.
  std::map<std::string, std::size_t, std::less<>> texts;
  bool has_numbers = false;
  std::optional<DataError> first_text;
};

DataError no_number(const Notation& notation, const Cell& cell, const std::string& column, const TableScan::At& at) {
  return {at.where(), fmt::format("the column \"{}\" holds {}", column, notation.why_no_number(cell.text())),
          quoted_cell(cell)};
}

}  // namespace

void RowPlaces::add(const Block& block) {
  if (block.size() > 0 && (prefixes_.empty() || prefixes_.rbegin()->second != block.prefix))
    prefixes_[size_] = block.prefix;
  for (std::size_t row = 0; row < block.size(); ++row, ++size_) {
    const Run* last = runs_.empty() ? nullptr : &runs_.back();
    if (last == nullptr || last->place + size_ - last->row != block.places[row] ||
        last->line + size_ - last->row != block.lines[row])
      runs_.push_back({size_, block.places[row], block.lines[row]});
  }
}

const RowPlaces::Run& RowPlaces::run_of(std::int64_t row) const {
  return *std::prev(std::ranges::upper_bound(runs_, row, {}, &Run::row));
}

std::int64_t RowPlaces::place_of(std::int64_t row) const {
  const Run& run = run_of(row);
  return run.place + row - run.row;
}

std::string RowPlaces::where(std::int64_t row) const {
  const Run& run = run_of(row);
  return std::prev(prefixes_.upper_bound(row))->second + std::to_string(run.line + row - run.row);
}

TableScan::TableScan(const TableSpec& spec, const Names& expected, bool summarize)
    : spec_(spec), summarize_(summarize), problems_(summarize), table_(open_table(spec, expected, problems_)) {}

std::optional<std::size_t> TableScan::select(const std::string& column, For who) {
  const std::string name = table_->name_of(column);
  const auto [found, is_new] = slots_.try_emplace({name, who});
  if (is_new) found->second = table_->select(column, who);
  if (is_new && found->second && std::ranges::count(selected_, std::pair(name, *found->second)) == 0)
    selected_.emplace_back(name, *found->second);
  return found->second;
}

void TableScan::refuse_missing(const std::string& column, const At& at) {
  problems_.add(at.where(), fmt::format("a row has no value in the column \"{}\"", column),
                fmt::format("to leave such rows out, set where: '\"{}\" IS NOT NULL' for the dataset", column));
}

double TableScan::answer_in(const Cell& cell, const std::string& column, const At& at) {
  const auto answer = parse_answer(cell.text());
  if (!answer) problems_.add(no_number(spec_.notation, cell, column, at));
  return answer.value_or(0);
}

void TableScan::numbers(const std::string& column, std::deque<float>& values, bool required) {
  each(column, For::job, [this, column, required, &values](const Cell& cell, const At& at) {
    const auto read = spec_.notation.number_of(cell);
    const double number = read ? *read : answer_in(cell, column, at);
    if (std::abs(number) > std::numeric_limits<float>::max())
      problems_.add(at.where(), fmt::format("the column \"{}\" holds a number too large for f32", column),
                    quoted_cell(cell));
    if (required && std::isnan(number)) refuse_missing(column, at);
    values.push_back(static_cast<float>(number));
  });
}

template <class T>
void TableScan::categories(const std::string& column, const Names& categories, std::deque<T>& values) {
  each(column, For::job,
       [this, column, categories, words = Vocabulary(categories), &values](const Cell& cell, const At& at) {
         const auto place = spec_.notation.place_in(words, cell);
         if (!place && !spec_.notation.is_missing(cell))
           problems_.add(
               at.where(), fmt::format("the column \"{}\" holds a category that the job does not list", column),
               fmt::format("{}{} A site maps its own codes by \"values\" or \"na\", under the dataset's \"columns\"",
                           quoted_cell(cell), [](std::string hint) {
                             return hint.ends_with('?') ? hint : hint += '.';
                           }(suggest(text_of(cell), categories))));
         values.push_back(place ? static_cast<T>(*place) : NAN);
       });
}
template void TableScan::categories(const std::string&, const Names&, std::deque<float>&);

void TableScan::texts(const std::string& column, For who, Texts& values) {
  each(column, who, [this, column, &values](const Cell& cell, const At& at) {
    if (spec_.notation.is_missing(cell)) refuse_missing(column, at);
    cell.has_text() ? values.push_back(cell.text()) : values.push_back(text_of(cell));
  });
}

void TableScan::typed(const std::string& column, const DataSpec& data, TypedColumn& values) {
  auto state = std::make_shared<UntypedColumn>();
  if (const auto listed = data.categorical.find(column); listed != data.categorical.end()) {
    values.levels = listed->second;
    categories(column, listed->second, values.values);
  } else {
    each(column, For::job, [this, column, &own = *state, &values](const Cell& cell, const At& at) {
      const auto number = spec_.notation.number_of(cell);
      if (number) {
        own.has_numbers = own.has_numbers || !std::isnan(*number);
        if (std::isinf(*number))
          problems_.add(at.where(), fmt::format("the column \"{}\" holds an infinite number", column));
        return values.values.push_back(*number);
      }
      own.is_text.resize(values.values.size());
      own.is_text.push_back(true);
      auto known = own.texts.find(cell.text());
      if (known == own.texts.end()) {
        known = own.texts.emplace(cell.text(), own.texts.size()).first;
        if (!spec_.notation.other_notation(cell.text()).empty())
          problems_.add(no_number(spec_.notation, cell, column, at));
        else if (!own.first_text && !parse_answer(cell.text()))
          own.first_text = no_number(spec_.notation, cell, column, at);
      }
      values.values.push_back(static_cast<double>(known->second));
    });
  }
  finishers_.emplace_back([this, state, &values] {
    if (!state->settle(values) && state->first_text) problems_.add(*state->first_text);
    *state = {};
  });
}

void TableScan::row_hashes(const Names& without, std::deque<std::uint64_t>& hashes) {
  readers_.emplace_back([&hashes](const Block& block) { hashes.resize(hashes.size() + block.size()); });
  const Names names = table_->names(For::job);
  for (const std::string& name : names) {
    if (std::ranges::count(without, name) > 0 || std::ranges::count(names, name) > 1) continue;
    each(name, For::job, [this, column = hash_of(lower(name)), &hashes](const Cell& cell, const At& at) {
      const auto number = spec_.notation.number_of(cell);
      hashes[hashes.size() - at.block.size() + at.row] +=
          number ? hash_of(column, static_cast<float>(*number)) : scattered(column + hash_of(cell.text()));
    });
  }
}

void TableScan::summarize_all() {
  const Names names = table_->names(For::site);
  const Names open = table_->names(For::job);
  for (const std::string& name : summarize_ ? names : Names())
    if (std::ranges::count(names, name) == 1) select(name, std::ranges::count(open, name) > 0 ? For::job : For::site);
}

void TableScan::run() {
  std::optional<Summarizer> summarizer;
  if (summarize_) summarizer.emplace(spec_, *table_, selected_);
  const Table::Counts counts = table_->scan([&](const Block& block) {
    for (const auto& read : readers_) read(block);
    places.add(block);
    if (summarizer) summarizer->add(block);
  });
  for (const auto& finish : finishers_) finish();
  problems_.finish();
  summary =
      summarizer ? summarizer->finish(counts) : TableSummary{.rows_read = counts.read, .left_out = counts.left_out};
}

}  // namespace muster::datasets
