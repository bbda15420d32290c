#pragma once

#include <functional>
#include <memory>

#include <muster/holdout.hpp>
#include <muster/plugin.hpp>

#include "row_hash.hpp"

namespace muster::datasets {

namespace fs = std::filesystem;
using RowSpan = std::span<const std::int64_t>;

/// A split that lies in files of its own.
class StoredSplit : public Split {
 public:
  /// Decides a row's place in a holdout: a hash of its group, or else of its id, or else of its inputs. It depends on
  /// no other row, and not on the job.
  virtual std::uint64_t lot(std::int64_t row) const = 0;
  /// A hash of the row's inputs, label and weight.
  virtual std::uint64_t fingerprint(std::int64_t row) const = 0;
  /// A hash of the row's id, if the dataset names a column of ids. Two splits must not share one.
  virtual std::optional<std::uint64_t> identity(std::int64_t /*row*/) const { return std::nullopt; }
  /// For a split with identities: as in "train.csv:12".
  virtual std::string where(std::int64_t /*row*/) const { return {}; }
};

/// What all built-in formats share: the three splits, and `holdout`, which derives splits from `train`.
class FileDataset : public Dataset {
 public:
  std::vector<std::string> splits() const final;
  const Split& open(const std::string& split, const DataSpec& data) final;
  std::map<std::string, std::string> digests() final;

 protected:
  using Opener = std::function<std::unique_ptr<StoredSplit>(const DataSpec& data)>;

  explicit FileDataset(Options& options);
  /// `read` takes the entry of one split, and returns nothing if there is none.
  void add_splits(Options& options, const std::function<Opener(const std::string& split)>& read);
  /// The column that a holdout groups by, if any. A format with groups asks for it before it adds `train`.
  const std::string& group_column() {
    has_groups_ = true;
    return holdout_.group;
  }

  /// Whether anything asks for the lots of the rows in `train`.
  bool holds_out() const { return !holdout_.shares.empty(); }

 private:
  using Splits = std::map<std::string, std::shared_ptr<const StoredSplit>>;

  Holdout holdout_;
  bool has_groups_ = false;
  std::map<std::string, Opener> openers_;
  Splits opened_;
  /// Those that are opened only for some columns, by the columns.
  std::map<std::vector<std::string>, Splits> for_columns_;
  std::map<std::string, std::string> digests_;
};

void add_arrays(Registry& registry);
void add_files(Registry& registry);
void add_idx(Registry& registry);
void add_images(Registry& registry);
void add_libsvm(Registry& registry);
void add_tables(Registry& registry);

}  // namespace muster::datasets
