#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include <muster/component.hpp>

namespace muster {

/// Some samples. The first dimension of each tensor counts them.
struct Batch {
  Tensor inputs;
  Tensor labels;
};

/// The samples of one split, such as `train`. Its methods may be called from several threads at once.
class Split {
 public:
  virtual ~Split() = default;

  virtual std::size_t size() const = 0;
  /// Inputs are f32, with images as [samples, channels, height, width] from 0 to 1. Class labels are i64, from 0.
  virtual Batch read(std::span<const std::int64_t> rows) const = 0;
  /// The class of each sample.
  virtual std::vector<std::int64_t> classes() const = 0;
  /// For `muster data split`: writes `rows` in the dataset's own format, to files whose paths begin with `stem`.
  /// Returns the split's keys for site.yml, each with its file.
  virtual std::map<std::string, std::filesystem::path> write(std::span<const std::int64_t> /*rows*/,
                                                             const std::filesystem::path& /*stem*/) const {
    throw InputError("this dataset's format cannot be written, so it cannot be split");
  }
};

/// A dataset of site.yml, whose `format` names the type. The constructor opens no file.
class Dataset : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::dataset;

  virtual std::vector<std::string> splits() const = 0;
  /// Opens one of `splits()` on first use. Throws InputError, naming the file and the fault.
  virtual const Split& open(const std::string& split) = 0;
};

}  // namespace muster
