#pragma once

#include <functional>
#include <string>
#include <vector>

#include <muster/context.hpp>

namespace muster {

using Rows = std::vector<std::int64_t>;

/// Counts the different rows of a split among those that it is given, for Context::set_rows_used.
class RowCount {
 public:
  explicit RowCount(std::size_t split_size) : seen_(split_size) {}

  void add(std::span<const std::int64_t> rows) {
    for (const std::int64_t row : rows) {
      if (!seen_.at(row)) ++count_;
      seen_[row] = true;
    }
  }
  std::size_t count() const { return count_; }

 private:
  std::vector<bool> seen_;
  std::size_t count_ = 0;
};

/// Opens a split of a site's dataset. Whatever goes wrong is thrown with no file's name and no cell in its message.
const Split& open_split(Context& context, const std::string& dataset, const std::string& split, const DataSpec& data);

/// The keys of a model's metadata that hold a column's pooled mean and deviation.
inline std::string mean_key(const std::string& column) { return "mean " + column; }
inline std::string deviation_key(const std::string& column) { return "deviation " + column; }
/// With this key there, the model takes an absent_value as 0. One from before Muster did so takes it as missing.
inline constexpr const char* absent_key = "absent is zero";

/// Random changes to training images, and to their masks with them.
struct Augmentation {
  bool flip = false;
  bool flip_vertical = false;
  /// Pads by this many pixels, and crops back at random.
  int crop = 0;
  std::uint64_t seed = 0;

  static Augmentation read(Options& options);
  bool any() const { return flip || flip_vertical || crop > 0; }
};

/// A split as the model takes it, by the job's `data`: images resized and normalised, and a table's columns
/// standardised or one-hot. Const methods are safe from any thread.
class Samples {
 public:
  /// `statistics` is the metadata of the model, which holds what was pooled before round 1.
  Samples(Context& context, const std::string& dataset, const std::string& split, const Metadata& statistics);

  const Split& split() const { return split_; }
  std::size_t size() const { return split_.size(); }
  Batch read(std::span<const std::int64_t> rows) const;

  /// Returns false to stop.
  using Visit = std::function<bool(const Batch& batch, const Rows& rows)>;
  /// Visits the batches that `next` names, until it names no row. Both run on the calling thread, while image files
  /// are decoded ahead on as many others as the site allows.
  void stream(const std::function<Rows()>& next, const Visit& visit, const Augmentation& augmentation = {}) const;
  /// All samples, in order.
  void stream(std::size_t batch_size, const Visit& visit) const;

 private:
  struct Column {
    /// 0 for a number.
    std::size_t categories = 0;
    double mean = 0;
    double deviation = 1;
  };

  Batch read_images(std::span<const std::int64_t> rows) const;
  Tensor encode(const Tensor& cells) const;

  const DataSpec& data_;
  const Split& split_;
  int channels_;
  int threads_;
  std::vector<Column> columns_;
  bool absent_is_zero_;
};

/// Resizes the last two dimensions: f32 values bilinearly with antialiasing, and i64 labels to the nearest.
Tensor resized(const Tensor& images, std::int64_t height, std::int64_t width);

}  // namespace muster
