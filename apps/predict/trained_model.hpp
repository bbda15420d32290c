#pragma once

#include "core/job/component_entry.hpp"
#include "core/job/option_reader.hpp"
#include "core/tensor/compression.hpp"

namespace muster::cli {

/// Which of a result folder's models the user has asked for. With none, it is the one that stands for the job.
struct ModelChoice {
  /// The split whose best model it is.
  std::string best;
  bool last = false;
  std::filesystem::path file;
};

/// A result folder, as its inference.json describes it. Its methods throw InputError.
class TrainedModel {
 public:
  explicit TrainedModel(const std::filesystem::path& result);
  TrainedModel(const TrainedModel&) = delete;
  TrainedModel& operator=(const TrainedModel&) = delete;

  const std::filesystem::path& folder() const { return folder_; }
  const DataSpec& data() const { return data_; }
  const Metadata& statistics() const { return statistics_; }
  const ComponentEntry& entry() const { return entry_; }
  /// In a site's own result, the options that its dataset was read with. Empty in any other.
  Setting reading() const;
  /// Whether this is the server's result, and at some site a number such as -999 stood for a missing cell.
  bool lacks_number_marks() const { return number_marks_; }

  struct Weights {
    Payload payload;
    /// As in "the best model by val".
    std::string description;
    std::filesystem::path file;
  };
  /// The chosen model as the sites scored it. It refuses one that no site has scored, unless the choice names its file.
  Weights load(const ModelChoice& choice, Catalog& catalog) const;

 private:
  std::vector<std::string> best_splits() const;
  std::filesystem::path file_for(const std::string& split, Catalog& catalog) const;
  bool has_local_layers(Catalog& catalog) const;

  const std::filesystem::path folder_;
  /// The server's result has a summary, and a site's has none.
  const bool of_server_;
  Setting root_;
  DataSpec data_;
  Metadata statistics_;
  ComponentEntry entry_{ComponentKind::model};
  std::string use_best_;
  bool local_layers_ = false;
  bool number_marks_ = false;
  bool untrained_ = false;
  std::optional<Compression> compression_;
  /// By split, for a model that grows in iterations, as trees do. It lies in a file that its entry names, and its best
  /// versions are its first iterations.
  std::optional<std::map<std::string, std::int64_t>> best_iterations_;
};

}  // namespace muster::cli
