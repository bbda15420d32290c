// The library's entry: a source behind its mapping.

#include <future>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "csv_writer.hpp"
#include "mapping.hpp"

namespace muster::datasets {
namespace {

std::unique_ptr<Source> open_source(const TableSpec& spec, Names expected) {
  if (!spec.columns.empty()) expected.clear();
  for (const MappedColumn& column : spec.columns)
    if (column.sql.empty()) expected.push_back(column.from);
  // A few are enough to know the header by.
  expected.resize(std::min<std::size_t>(expected.size(), 20));
  switch (spec.format) {
    case TableFormat::csv: return open_csv(spec, expected);
    case TableFormat::xlsx: return open_xlsx(spec, expected);
    case TableFormat::parquet: return open_parquet(spec);
    default: return open_postgresql(spec);
  }
}

class MappedTable final : public Table {
 public:
  MappedTable(const TableSpec& spec, const Names& expected, Problems& problems)
      : spec_(spec), problems_(problems), source_(open_source(spec, expected)), mapping_(spec, *source_, problems) {
    for (const MappedColumn& column : spec.columns) names_.push_back(column.name);
    if (names_.empty()) names_ = source_->headings;
  }

  std::string title() const override { return source_->title; }

  Names names(For who) const override {
    Names names;
    for (std::size_t place = 0; place < names_.size(); ++place) {
      const std::string& name = names_[place];
      const bool hidden = spec_.columns.empty() ? matches_any({"Unnamed: *", "__index_level_*"}, name) ||
                                                      std::ranges::count(source_->index, name) > 0
                                                : spec_.columns[place].is_private;
      if (!name.empty() && (who == For::site || !hidden)) names.push_back(name);
    }
    return names;
  }

  std::string name_of(const std::string& column) const override {
    const auto place = column.empty() ? std::nullopt : find_heading(names_, column);
    return place ? names_[*place] : column;
  }
  bool has(const std::string& column) const override { return find_heading(names_, column).has_value(); }

  std::optional<std::size_t> select(const std::string& column, For who) override {
    const std::string purpose = fmt::format("\"{}\"", column);
    const auto entry = spec_.columns.empty() ? std::nullopt : find_heading(names_, column);
    std::optional<std::size_t> step;
    if (entry && (who == For::site || !spec_.columns[*entry].is_private))
      step = mapping_.of_entry(*entry);
    else if (spec_.columns.empty() || who == For::site)
      step = mapping_.of_heading(column, purpose);
    else  // The cause is the same for both, so that a job cannot ask what else the site has.
      problems_.add("site.yml", fmt::format("the dataset's \"columns\" offer no column {}", purpose),
                    entry ? "it is private, so only sql, where, id and holdout.group can use it"
                          : suggest(column, names(For::job)).substr(2));
    if (step) selected_.push_back(*step);
    return step;
  }

  void keep_rows(bool as_mapped, const std::map<std::string, Names>& listed) override {
    as_mapped_ = as_mapped;
    if (!as_mapped && spec_.format == TableFormat::parquet) {
      copy_ = parquet_copier(spec_.source);
      return;
    }
    kept_names_ = as_mapped ? names(For::job) : source_->headings;
    for (std::size_t place = 0; place < kept_names_.size(); ++place) {
      const auto step =
          as_mapped ? select(kept_names_[place], For::job) : selected_.emplace_back(mapping_.of_place(place));
      const auto words =
          std::ranges::find_if(listed, [&](const auto& one) { return name_of(one.first) == kept_names_[place]; });
      if (step) kept_steps_.emplace_back(*step, Vocabulary(words != listed.end() ? words->second : Names()));
    }
    kept_.resize(kept_steps_.size());
  }

  Counts scan(const std::function<void(const Block&)>& visit) override {
    Counts counts;
    // One thread cuts the next block into cells, while this one turns the last into values.
    const auto ahead = [this] {
      return std::async(std::launch::async, [this] { return source_->next(mapping_.wanted()); });
    };
    for (auto coming = ahead(); std::optional<Block> block = coming.get();) {
      coming = ahead();
      for (const DataError& fault : block->faults) problems_.add(fault);
      mapping_.apply(*block, selected_, counts);
      keep(*block);
      visit(*block);
    }
    return counts;
  }

  std::filesystem::path write(std::span<const std::int64_t> rows, const std::filesystem::path& stem) const override {
    const CsvLayout layout = as_mapped_ ? CsvLayout() : source_->layout;
    const std::filesystem::path file = stem.string() + layout.extension;
    if (copy_)
      copy_(rows, file);
    else
      write_csv(file, layout, kept_names_, kept_, rows);
    return file;
  }

 private:
  /// With nothing for a missing cell, and a number with a decimal point and no other mark.
  std::string plain_text(const Cell& cell, const Vocabulary& listed) const {
    const Notation& notation = spec_.notation;
    if (notation.is_missing(cell) && !notation.place_in(listed, cell)) return {};
    const bool marked = cell.kind == Cell::Kind::raw && (notation.decimal != '.' || !parse_number(cell.text())) &&
                        cell.text().find_first_not_of("-0123456789") != std::string_view::npos &&
                        std::isalpha(static_cast<unsigned char>(cell.text()[0])) == 0;
    const auto number = marked ? notation.literal(cell) : std::nullopt;
    return number ? fmt::to_string(*number) : text_of(cell);
  }

  void keep(const Block& block) {
    for (std::size_t column = 0; column < kept_steps_.size(); ++column)
      for (const auto& [step, listed] = kept_steps_[column]; const Cell& cell : block.columns[step])
        kept_[column].push_back(as_mapped_ ? plain_text(cell, listed) : text_of(cell));
  }

  const TableSpec& spec_;
  Problems& problems_;
  std::unique_ptr<Source> source_;
  Mapping mapping_;
  Names names_;
  std::vector<std::size_t> selected_;

  // These are for `write`.
  bool as_mapped_ = false;
  RowWriter copy_;
  Names kept_names_;
  std::vector<std::pair<std::size_t, Vocabulary>> kept_steps_;
  std::vector<Texts> kept_;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] void muster_open_table(const TableSpec& spec, const Names& expected,
                                                                 Problems& problems, std::unique_ptr<Table>& table) {
  table = std::make_unique<MappedTable>(spec, expected, problems);
}

}  // namespace muster::datasets
