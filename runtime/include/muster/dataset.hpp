#pragma once

#include <bit>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <muster/component.hpp>

namespace muster {

class Options;
struct TableSummary;

/// A job's `data` entry: what all sites agree on, whatever their files look like.
struct DataSpec {
  enum class Use {
    job,
    /// With no job, as for `muster data split`. The classes are those that the files name.
    survey,
    /// The files need no labels.
    prediction,
    /// Only Split::column is called, for the `columns`. The table needs no label.
    columns,
  };

  Use use = Use::job;
  /// "classification", "segmentation", "regression" or "multilabel"; or "auto", for one of the first two as the labels
  /// suggest.
  std::string problem = "auto";
  std::vector<std::string> classes;
  /// A label that counts in no loss and no metric.
  std::optional<std::int64_t> ignore;

  std::vector<std::string> columns;
  std::map<std::string, std::vector<std::string>> categorical;
  bool standardize = true;
  /// The mean and deviation of numeric columns, where the job gives them. The sites are asked for the rest.
  std::map<std::string, std::pair<double, double>> statistics;

  /// Height and width, or empty.
  Shape resize;
  /// 0 leaves it to the model.
  int channels = 0;
  /// For each channel, or one for all. Empty for none.
  std::vector<double> mean;
  std::vector<double> deviation;

  /// The split will be asked for its Split::summary. Its DataError then lists every fault, a line each.
  bool summarize = false;
  /// The split will be asked to Split::write its rows.
  bool to_write = false;

  static DataSpec read(Options& options);
  bool multilabel() const { return problem == "multilabel"; }
  bool regression() const { return problem == "regression"; }
  /// The columns that are not categorical, in order.
  std::vector<std::string> numeric_columns() const;
};

/// What a label equal to DataSpec::ignore becomes.
inline constexpr std::int64_t ignored_label = -1;

/// The NaN that stands for an entry which a sparse file leaves out. Trees take it as missing, and Samples as 0.
inline constexpr float absent_value = std::bit_cast<float>(0x7fc00ab5U);
inline bool is_absent(float value) { return std::bit_cast<std::uint32_t>(value) == 0x7fc00ab5U; }

/// One column of a table, with a value for each row.
struct TableColumn {
  /// NaN where the cell is missing. A date is its days since 1970-01-01, and a category its place among the `levels`.
  std::vector<double> values;
  /// The categories that the job lists for the column, or else its different texts, sorted. Empty for numbers.
  std::vector<std::string> levels;
};

/// Some samples. The first dimension of each tensor counts them.
struct Batch {
  /// f32. Images are [samples, channels, height, width], from 0 to 1. A table has a value for each column: NaN if it
  /// is missing, and for a category its place in the job's list.
  Tensor inputs;
  /// Classes are i64 from 0, as [samples] or for masks [samples, height, width]. For regression, f32 [samples,
  /// targets]. For multilabel, f32 [samples, classes]: 1, 0, or ignored_label where a finding is unknown.
  Tensor labels;
  /// Empty if every sample weighs 1.
  std::vector<float> weights;
};

/// The samples of one split, such as `train`. Its methods may be called from several threads at once.
class Split {
 public:
  /// A key of the split's entry in site.yml, with its file. The one key "" stands for an entry that is just a path.
  using Files = std::map<std::string, std::filesystem::path>;
  virtual ~Split() = default;

  virtual std::size_t size() const = 0;
  virtual Batch read(std::span<const std::int64_t> rows) const = 0;
  /// The class of each sample, and for a mask its commonest class other than 0. Empty if the labels are not classes.
  virtual std::vector<std::int64_t> classes() const = 0;
  /// Empty if the classes have only numbers.
  virtual std::vector<std::string> class_names() const { return {}; }
  /// A table's input columns, in the order in which `read` gives them.
  virtual std::vector<std::string> columns() const { return {}; }
  virtual std::string id(std::int64_t row) const { return std::to_string(row + 1); }
  /// The same for all rows of one record, such as a patient, however the id is spelt in each: 7 and 007 are one.
  virtual std::string record(std::int64_t row) const { return id(row); }
  /// Whether each sample is decoded from a file of its own. They are then read one by one, in the background.
  virtual bool decodes() const { return false; }
  /// For `muster data split`: writes `rows` in the dataset's own format, to paths that begin with `stem`.
  virtual Files write(std::span<const std::int64_t> /*rows*/, const std::filesystem::path& /*stem*/) const {
    throw InputError("this dataset's format cannot be written, so it cannot be split");
  }
  /// For the `group` of a `holdout`: the row's value in that column, such as a customer's number.
  virtual std::string group(std::int64_t /*row*/, const std::string& /*column*/) const {
    throw InputError("the holdout has a \"group\", and this dataset's format has no groups");
  }
  /// One of a table's columns(), in double precision. By default it has the digits that `read` gives.
  virtual TableColumn column(const std::string& name) const;
  /// For `muster site check`, if DataSpec::summarize was set: what was found in the table that the rows come from.
  virtual const TableSummary* summary() const { return nullptr; }
};

/// A dataset of site.yml, whose `format` names the type. The constructor opens no file. Unless it reads the option
/// `holdout` itself, the runtime takes that, and derives the splits that it lists from `train`.
class Dataset : public Component {
 public:
  static constexpr ComponentKind kind = ComponentKind::dataset;

  virtual std::vector<std::string> splits() const = 0;
  /// Opens one of `splits()` on first use. `data` is the same in every call, but for those whose `use` is `columns`.
  /// Of what this and the split throw, only the cause of a DataError leaves the site.
  virtual const Split& open(const std::string& split, const DataSpec& data) = 0;
  /// For each split that has been opened, a text that changes when its rows do. It never leaves the site: the server
  /// learns only that the split has changed, and then scores its best model again.
  virtual std::map<std::string, std::string> digests() { return {}; }

  struct WrittenForm {
    /// The options that read the written files, as a YAML mapping without the splits.
    std::string entry;
    /// Whether a script must get written files, and never the dataset's own.
    bool hides_files = false;
  };
  /// Set if Split::write makes files that the dataset's own options would not read.
  virtual std::optional<WrittenForm> written_form() const { return std::nullopt; }
  /// Throws InputError if its options alone show that no job can read this column. It opens no file, and is for
  /// `muster job check --site`.
  virtual void check_column(const std::string& /*name*/) const {}
};

}  // namespace muster
