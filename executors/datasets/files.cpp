#include "file_dataset.hpp"

namespace muster::datasets {
namespace {

/// Only paths, for a script or a plugin that reads them itself.
class Files final : public Dataset {
 public:
  explicit Files(Options& options) {
    if (std::ranges::count(options.keys(), "holdout") > 0)
      options.reject("holdout",
                     "Muster cannot read the rows of \"files\", so it cannot hold any out; list a \"val\" split");
    read(options);
  }

  std::vector<std::string> splits() const override {
    for (const std::filesystem::path& path : paths_)
      if (!std::filesystem::exists(path)) throw DataError(path.string(), "a path of the dataset does not exist");
    return {};
  }

  const Split& open(const std::string& /*split*/, const DataSpec& /*data*/) override {
    throw InputError("a dataset of the format \"files\" can be read only by a script");
  }

 private:
  void read(Options& entry) {
    for (const std::string& key : entry.keys())
      if (entry.is_mapping(key))
        read(entry.section(key, "more paths"));
      else if (key != "format")
        std::ranges::copy(entry.required<std::vector<std::filesystem::path>>(key, "a file or a folder, or several"),
                          std::back_inserter(paths_));
  }

  std::vector<std::filesystem::path> paths_;
};

}  // namespace

void add_files(Registry& registry) {
  registry.add<Files>("files", "Paths under any keys, for a script that reads them itself.");
}

}  // namespace muster::datasets
