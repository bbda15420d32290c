// LIBSVM text: a line for each row, with its label, and then INDEX:VALUE for each value that is present.

#include <charconv>
#include <cmath>

#include <fmt/format.h>

#include <muster/files.hpp>

#include "labelled_rows.hpp"

namespace muster::datasets {
namespace {

constexpr std::uint32_t max_index = 99'999;

std::string_view take_word(std::string_view& line) {
  line.remove_prefix(std::min(line.find_first_not_of(" \t"), line.size()));
  const std::string_view word = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(word.size());
  return word;
}

std::optional<std::uint32_t> parse_index(std::string_view text) {
  std::uint32_t index = 0;
  const auto [end, fault] = std::from_chars(text.begin(), text.end(), index);
  return fault == std::errc() && end == text.end() ? std::optional(index) : std::nullopt;
}

class LibsvmSplit final : public LabelledRows {
 public:
  LibsvmSplit(const fs::path& file, const DataSpec& data) : file_(file), columns_(data.columns) {
    const Bytes contents = file_bytes(file);
    std::string_view rest = contents.text().substr(contents.text().starts_with("\ufeff") ? 3 : 0);
    if (rest.substr(0, 1000).find('\0') != std::string_view::npos)
      throw DataError(file, "a LIBSVM file is not plain text; unpack it, or save it as UTF-8 and not as Unicode text");
    std::vector<std::string_view> labels;
    for (std::int64_t number = 1; !rest.empty(); ++number) {
      const std::string_view whole = take_line(rest);
      std::string_view line = trimmed(whole.substr(0, whole.find('#')));
      if (line.empty()) continue;
      line_numbers_.push_back(number);
      if (data.to_write) lines_.emplace_back(whole);
      const bool unlabelled = data.use == DataSpec::Use::prediction && line.find(':') < line.find_first_of(" \t");
      labels.push_back(unlabelled ? "" : take_word(line));
      add_entries(line);
    }
    if (data.use != DataSpec::Use::prediction) add_labels(labels, data);
    for (std::uint32_t index = 0; index <= largest_ && data.columns.empty(); ++index)
      columns_.push_back(fmt::format("#{}", index));
    slots_.assign(largest_ + 1, -1);
    for (int place = 0; const std::string& column : columns_) {
      const auto index = column.starts_with('#') ? parse_index(std::string_view(column).substr(1)) : std::nullopt;
      if (!index)
        throw DataError(file,
                        fmt::format("a LIBSVM file has no column \"{}\": its columns are #0, #1 and so on", column));
      if (*index <= largest_) slots_[*index] = place;
      ++place;
    }
    if (data.columns.empty() && data.use == DataSpec::Use::job) find_record_numbers();
    absent_.assign(columns_.size(), absent_value);
    if (!data.categorical.empty()) number_categories(data);
  }

  std::size_t size() const override { return line_numbers_.size(); }
  std::vector<std::string> columns() const override { return columns_; }

  Batch read(RowSpan rows) const override {
    if (!record_numbers_.empty()) throw record_numbers_error(file_, record_numbers_);
    Tensor inputs = Tensor::allocate("inputs", DType::f32, {std::ssize(rows), std::ssize(columns_)});
    auto values = inputs.mutable_values<float>();
    for (const std::int64_t row : rows) {
      std::ranges::copy(absent_, values.begin());
      for (std::size_t at = starts_.at(row); at < starts_.at(row + 1); ++at)
        if (const int place = slots_[entries_[at].first]; place >= 0) values[place] = entries_[at].second;
      values = values.subspan(columns_.size());
    }
    return labelled(std::move(inputs), rows);
  }

  Files write(RowSpan rows, const fs::path& stem) const override {
    std::string text;
    for (const std::int64_t row : rows) text.append(lines_.at(row)) += '\n';
    save_file(stem.string() + ".libsvm", Bytes::copy_of(text));
    return {{"", stem.string() + ".libsvm"}};
  }

 private:
  std::uint64_t hash_of_inputs(std::int64_t row) const override {
    std::uint64_t hash = 0;
    for (std::size_t at = starts_.at(row); at < starts_.at(row + 1); ++at)
      hash += hash_of(scattered(entries_[at].first + 4), entries_[at].second);
    return scattered(hash);
  }

  void find_record_numbers() {
    std::vector<RecordNumbers> suspects(largest_ + 1);
    for (const auto& [index, value] : entries_) suspects[index].add(value);
    for (std::size_t index = 0; index < suspects.size(); ++index)
      if (suspects[index].found()) record_numbers_ = columns_[index];
  }

  /// Turns the values of categorical columns into their places in the job's lists.
  void number_categories(const DataSpec& data) {
    std::map<int, Vocabulary> lists;
    for (int place = 0; place < std::ssize(columns_); ++place)
      if (const auto listed = data.categorical.find(columns_[place]); listed != data.categorical.end()) {
        const auto zero = lists.emplace(place, Vocabulary(listed->second)).first->second.find(0.0);
        absent_[place] = zero ? static_cast<float>(*zero) : NAN;
      }
    for (std::int64_t row = 0; std::cmp_less(row, size()); ++row) {
      for (auto& [index, value] : std::span(entries_).subspan(starts_[row], starts_[row + 1] - starts_[row])) {
        const auto list = lists.find(slots_[index]);
        if (list == lists.end() || std::isnan(value)) continue;
        const auto place = list->second.find(as_written(value));
        if (!place)
          throw DataError(where(row),
                          fmt::format("the column \"#{}\" holds a category that the job does not list", index),
                          fmt::format("it is {}", value));
        value = static_cast<float>(*place);
      }
    }
  }

  std::string where(std::int64_t row) const override {
    return fmt::format("{}:{}", file_.string(), line_numbers_[row]);
  }

  void add_entries(std::string_view line) {
    const auto fault = [&](const std::string& cause, std::string_view word) {
      return DataError(where(std::ssize(line_numbers_) - 1), cause, fmt::format("it is \"{:.100}\"", word));
    };
    for (std::string_view word; !(word = take_word(line)).empty();) {
      const std::size_t colon = word.find(':');
      const auto index = colon == std::string_view::npos ? std::nullopt : parse_index(word.substr(0, colon));
      const std::string_view text = word.substr(colon + 1);
      const auto value = text == "nan" || text == "NaN" ? NAN : parse_number(text);
      if (!index || !value || std::abs(*value) > std::numeric_limits<float>::max())
        throw fault(word.starts_with("qid:") ? "a LIBSVM file has query ids, and ranking is not supported"
                                             : "an entry of a LIBSVM file is not INDEX:NUMBER",
                    word);
      if (*index > max_index)
        throw fault(fmt::format("an index of a LIBSVM file is above the limit of {}", max_index), word);
      entries_.emplace_back(*index, static_cast<float>(*value));
      largest_ = std::max(largest_, *index);
    }
    const auto own = std::span(entries_).subspan(starts_.back());
    std::ranges::sort(own, {}, &Entry::first);
    if (const auto twice = std::ranges::adjacent_find(own, {}, &Entry::first); twice != own.end())
      throw fault("a row of a LIBSVM file has an index twice", std::to_string(twice->first));
    starts_.push_back(entries_.size());
  }

  /// A label may have a weight after a colon.
  void add_labels(std::vector<std::string_view>& labels, const DataSpec& data) {
    const bool weighted =
        std::ranges::any_of(labels, [](std::string_view label) { return label.find(':') != std::string_view::npos; });
    if (data.regression()) targets_.resize(1);
    for (std::int64_t row = 0; std::string_view& label : labels) {
      const std::size_t colon = label.find(':');
      const auto weight = colon == std::string_view::npos ? std::nullopt : parse_number(label.substr(colon + 1));
      const auto value = parse_number(label.substr(0, colon));
      if (!value || (weighted && weight.value_or(-1) < 0))
        throw DataError(where(row),
                        weighted ? "every row of a LIBSVM file must begin with LABEL:WEIGHT, or none"
                                 : "a row of a LIBSVM file does not begin with a number",
                        fmt::format("it is \"{:.100}\"", label));
      if (weighted) weights_.push_back(static_cast<float>(*weight));
      if (data.regression()) targets_.front().push_back(static_cast<float>(*value));
      label = label.substr(0, colon);
      ++row;
    }
    if (!data.regression())
      take_classes(name_classes(
          std::ssize(labels), [&](std::int64_t row) { return std::string(labels[row]); },
          [this](std::int64_t row) { return where(row); }, data));
  }

  using Entry = std::pair<std::uint32_t, float>;
  fs::path file_;
  /// A column that the job has not named, and must not read.
  std::string record_numbers_;
  std::vector<std::string> columns_;
  /// What a row has in each column that it has no entry for.
  std::vector<float> absent_;
  std::vector<Entry> entries_;
  std::vector<std::size_t> starts_{0};
  std::uint32_t largest_ = 0;
  /// Each index's place among the columns, or -1.
  std::vector<int> slots_;
  std::vector<std::int64_t> line_numbers_;
  /// Only a split that is to be written keeps them.
  std::vector<std::string> lines_;
};

class Libsvm final : public FileDataset {
 public:
  explicit Libsvm(Options& options) : FileDataset(options) {
    add_splits(options, [&](const std::string& split) -> Opener {
      const auto file = options.optional<fs::path>(split, "this split's file");
      return file ? Opener([=](const DataSpec& data) { return std::make_unique<LibsvmSplit>(*file, data); }) : Opener();
    });
  }
};

}  // namespace

void add_libsvm(Registry& registry) {
  registry.add<Libsvm>("libsvm", "A table in LIBSVM text, where an absent entry is 0, or for boosting missing.");
}

}  // namespace muster::datasets
