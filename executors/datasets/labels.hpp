#pragma once

#include <functional>
#include <map>
#include <optional>

#include <muster/dataset.hpp>

namespace muster::datasets {

/// The whole of `text` as a finite number. True and false, in any case, are 1 and 0.
std::optional<double> parse_number(std::string_view text, char decimal = '.');

/// Finds words in a list. Numbers match by value, since a spreadsheet may write 1 as 1.0.
class Vocabulary {
 public:
  explicit Vocabulary(const std::vector<std::string>& words);
  std::optional<std::int64_t> find(std::string_view word, char decimal = '.') const;
  std::optional<std::int64_t> find(double number) const;
  bool all_numbers() const { return !words_.empty() && numbers_.size() == words_.size(); }

 private:
  std::map<std::string, std::int64_t, std::less<>> words_;
  std::map<double, std::int64_t> numbers_;
};

/// Turns labels that are numbers into classes: by value if the job's classes are numbers, and otherwise by place.
class NumberedClasses {
 public:
  /// `values`, if any, lists the label of each class.
  explicit NumberedClasses(const DataSpec& data, const std::vector<std::string>& values = {});
  /// Throws DataError for a label that is no class.
  std::int64_t class_of(double label, const std::function<std::string()>& where) const;

 private:
  Vocabulary by_value_;
  std::size_t count_;
  std::optional<std::int64_t> ignore_;
};

struct Classes {
  /// Empty if a survey finds the labels to be measurements.
  std::vector<std::int64_t> of_row;
  std::vector<std::string> names;
};

using RowText = std::function<std::string(std::int64_t row)>;
/// The classes of labels that are text: the job's, or in a survey those that occur. Throws DataError.
Classes name_classes(std::int64_t rows, const RowText& label, const RowText& where, const DataSpec& data,
                     char decimal = '.');

/// The commonest class other than 0, or else 0.
std::int64_t main_class(std::span<const std::int64_t> mask);

}  // namespace muster::datasets
