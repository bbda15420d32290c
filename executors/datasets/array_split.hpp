#pragma once

#include "file_dataset.hpp"
#include "labels.hpp"

namespace muster::datasets {

/// An array with a sample along its first dimension, and the file that it is from.
struct Array {
  Tensor values;
  std::string file;
};

/// Inputs and labels as two arrays, which may stay in their files. Images of bytes are scaled to 0 to 1.
class ArraySplit final : public StoredSplit {
 public:
  using Writer = std::function<Files(const Tensor& inputs, const Tensor& labels, const fs::path& stem)>;

  /// Throws DataError if the two do not fit together.
  ArraySplit(Array inputs, std::optional<Array> labels, const DataSpec& data, Writer writer,
             bool channels_last = false);

  std::size_t size() const override { return inputs_.values.shape()[0]; }
  Batch read(RowSpan rows) const override;
  std::vector<std::int64_t> classes() const override;
  std::vector<std::string> class_names() const override { return names_; }
  std::uint64_t lot(std::int64_t row) const override;
  std::uint64_t fingerprint(std::int64_t row) const override;
  Files write(RowSpan rows, const fs::path& stem) const override;

 private:
  Tensor read_inputs(RowSpan rows) const;
  Tensor read_labels(RowSpan rows) const;

  Array inputs_;
  std::optional<Array> labels_;
  /// Whether a sample's labels are a row of numbers, and whether those stand for the findings of a multilabel problem.
  bool measurements_;
  bool findings_ = false;
  std::optional<std::int64_t> ignore_;
  NumberedClasses numbered_;
  std::vector<std::string> names_;
  Writer writer_;
  bool channels_last_;
};

}  // namespace muster::datasets
