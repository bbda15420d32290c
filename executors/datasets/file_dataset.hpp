#pragma once

#include <functional>
#include <memory>

#include <muster/plugin.hpp>

namespace muster::datasets {

namespace fs = std::filesystem;
using RowSpan = std::span<const std::int64_t>;

/// A split that lies in files of its own.
class StoredSplit : public Split {
 public:
  /// What a holdout keeps together.
  virtual std::string group(std::int64_t row) const { return id(row); }
};

/// What all built-in formats share: the three splits, and `holdout`, which derives splits from `train`.
class FileDataset : public Dataset {
 public:
  std::vector<std::string> splits() const final;
  const Split& open(const std::string& split, const DataSpec& data) final;

 protected:
  using Opener = std::function<std::unique_ptr<StoredSplit>(const DataSpec& data)>;

  explicit FileDataset(Options& options);
  /// `read` takes the entry of one split, and returns nothing if there is none.
  void add_splits(Options& options, const std::function<Opener(const std::string& split)>& read);
  /// The column that a holdout groups by, if any. A format with groups asks for it before it adds `train`.
  const std::string& group_column() {
    has_groups_ = true;
    return group_;
  }

 private:
  void hold_out(const DataSpec& data);

  std::map<std::string, double> shares_;
  std::string group_;
  bool has_groups_ = false;
  std::map<std::string, Opener> openers_;
  std::map<std::string, std::shared_ptr<const Split>> opened_;
};

void add_arrays(Registry& registry);
void add_files(Registry& registry);
void add_idx(Registry& registry);
void add_images(Registry& registry);
void add_libsvm(Registry& registry);
void add_tables(Registry& registry);

}  // namespace muster::datasets
