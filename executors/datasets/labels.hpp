#pragma once

#include <functional>
#include <map>
#include <optional>

#include <muster/dataset.hpp>

#include "cells/words.hpp"

namespace muster::datasets {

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

/// What a survey counts the rows with no label under.
inline constexpr const char* missing_label = "(missing)";

struct Classes {
  /// Empty if a survey finds the labels to be measurements.
  std::vector<std::int64_t> of_row;
  std::vector<std::string> names;
};

/// Turns labels that are text into classes.
class NamedClasses {
 public:
  NamedClasses(const DataSpec& data, const Names& names)
      : names_(names), vocabulary_(names), numbered_(data), ignore_(data.ignore) {}
  /// `number` is what the label means as one, if anything. Throws DataError for a label that is no class.
  std::int64_t class_of(std::string_view label, std::optional<double> number,
                        const std::function<std::string()>& where) const;

 private:
  Names names_;
  Vocabulary vocabulary_;
  NumberedClasses numbered_;
  std::optional<std::int64_t> ignore_;
};

using RowText = std::function<std::string(std::int64_t row)>;
/// The classes of labels that are text: the job's, or in a survey those that occur. Throws DataError.
Classes name_classes(std::int64_t rows, const RowText& label, const RowText& where, const DataSpec& data);

/// The commonest class other than 0, or else 0.
std::int64_t main_class(std::span<const std::int64_t> mask);

}  // namespace muster::datasets
