// The formats images and masks.

#include <set>

#include <fmt/format.h>

#include <muster/files.hpp>
#include <muster/text.hpp>

#include "images/image_file.hpp"
#include "labelled_rows.hpp"

namespace muster::datasets {
namespace {

bool is_dicom(const fs::path& file) {
  const Bytes bytes = file_bytes(file);
  return bytes.size() >= 132 && bytes.slice(128, 4).text() == "DICM";
}

void require_image(const fs::path& file) {
  const std::string name = lower(file.filename());
  if (!fs::exists(file)) throw DataError(file, "an image file is missing");
  if (matches_any({"*.png", "*.jpg", "*.jpeg", "*.jfif"}, name)) return;
  if (matches_any({"*.dcm", "*.dicom", "*.nii", "*.nii.gz"}, name) || is_dicom(file))
    throw DataError(file, "a file is DICOM or NIfTI; convert it by the recipe in docs/data.md");
  throw DataError(file, "a file among the images is neither PNG nor JPEG; convert it, or move it elsewhere");
}

/// Every image below `folder`, relative to it and in order. Only what file browsers leave behind is passed over.
Names list_images(const fs::path& folder) {
  if (!fs::is_directory(folder)) throw DataError(folder, "a folder of images is missing");
  Names files;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::follow_directory_symlink);
       entry != end(entry); ++entry) {
    if (matches_any({".*", "thumbs.db", "desktop.ini", "__macosx", "icon\r"}, lower(entry->path().filename()))) {
      entry.disable_recursion_pending();
    } else if (!entry->is_directory()) {
      require_image(entry->path());
      files.push_back(entry->path().lexically_relative(folder));
    }
  }
  std::ranges::sort(files);
  return files;
}

fs::path copy_rows(const fs::path& from, const Names& files, RowSpan rows, const fs::path& to) {
  fs::create_directories(to);
  for (const std::int64_t row : rows) {
    const fs::path relative = fs::path(files.at(row)).lexically_normal();
    if (relative.is_absolute() || *relative.begin() == "..")
      throw DataError(relative, "an image lies outside the folder of images, so the dataset cannot be split");
    fs::create_directories((to / relative).parent_path());
    fs::copy_file(from / relative, to / relative, fs::copy_options::skip_existing);
  }
  return to;
}

/// Images by their paths from one folder, which are also their ids.
class ImageSplit : public LabelledRows {
 public:
  std::size_t size() const final { return files_.size(); }
  bool decodes() const final { return true; }
  std::string id(std::int64_t row) const final { return files_.at(row); }
  Batch read(RowSpan rows) const override {
    if (rows.size() != 1) throw Error("image files are read one by one; muster::Samples makes batches of them");
    return labelled(read_image(path_of(rows[0])), rows);
  }

 protected:
  explicit ImageSplit(fs::path folder) : folder_(std::move(folder)) {}
  std::uint64_t hash_of_inputs(std::int64_t row) const override { return hash_of(file_bytes(path_of(row)).text()); }
  fs::path path_of(std::int64_t row) const { return folder_ / files_.at(row); }
  std::uint64_t hash_of_content(std::int64_t row) const final { return hash_of_id(files_.at(row)); }

  fs::path folder_;
  Names files_;
};

/// A folder for each class. For prediction, any folder, or one file.
class ClassFolders final : public ImageSplit {
 public:
  ClassFolders(const fs::path& path, const DataSpec& data) : ImageSplit(path) {
    if (data.use == DataSpec::Use::prediction && fs::is_regular_file(path)) {
      require_image(path);
      folder_ = path.parent_path();
      files_ = {path.filename()};
      return;
    }
    files_ = list_images(path);
    if (data.use == DataSpec::Use::prediction) return;
    if (data.regression())
      throw DataError(path, "a regression on images needs a table of labels, not a folder for each class");
    const auto label = [this](std::int64_t row) {
      if (files_[row].find('/') == std::string::npos)
        throw DataError(path_of(row), "an image lies in no class's folder");
      return files_[row].substr(0, files_[row].find('/'));
    };
    take_classes(
        name_classes(std::ssize(files_), label, [this](std::int64_t row) { return path_of(row).string(); }, data));
  }

  Files write(RowSpan rows, const fs::path& stem) const override {
    return {{"", copy_rows(folder_, files_, rows, stem)}};
  }
};

class ListedImages final : public ImageSplit {
 public:
  ListedImages(const fs::path& folder, TableSpec labels, Roles roles, const DataSpec& data)
      : ImageSplit(folder), spec_(std::move(labels)), scan_(spec_, {roles.id}, data.summarize) {
    if (data.use == DataSpec::Use::prediction) roles.labels.clear();
    if (data.to_write) scan_.table().keep_rows(false, {});
    run_scan(scan_, roles, data);
    const Texts listed = std::exchange(ids_, {});
    std::set<fs::path> seen;
    for (std::int64_t row = 0; row < std::ssize(listed); ++row) {
      files_.emplace_back(listed.at(row));
      if (!fs::exists(path_of(row))) std::ranges::replace(files_[row], '\\', '/');
      if (!fs::is_regular_file(path_of(row))) {
        scan_.problems().add(places_.where(row), "the table of labels names an image that is missing", path_of(row));
        continue;
      }
      require_image(path_of(row));
      if (!seen.insert(path_of(row).lexically_normal()).second)
        scan_.problems().add(places_.where(row), "the table of labels names an image twice", path_of(row));
    }
    scan_.problems().finish();
  }

  Files write(RowSpan rows, const fs::path& stem) const override {
    return {{"images", copy_rows(folder_, files_, rows, stem)}, {"labels", scan_.table().write(rows, stem)}};
  }

 private:
  const TableSpec spec_;
  TableScan scan_;
};

class MaskedImages final : public ImageSplit {
 public:
  MaskedImages(const fs::path& images, const fs::path& masks, const Names& values, const DataSpec& data)
      : ImageSplit(images), mask_folder_(masks), numbered_(data, values), has_values_(!values.empty()) {
    files_ = list_images(images);
    class_names_ = data.classes;
    auto unpaired = by_stem(masks, list_images(masks));
    by_stem(images, files_);
    for (const std::string& image : files_) {
      const auto mask = unpaired.extract(fs::path(image).replace_extension());
      if (!mask) throw DataError(images / image, "an image has no mask of the same name");
      masks_.push_back(mask.mapped());
    }
    if (!unpaired.empty()) throw DataError(masks / unpaired.begin()->second, "a mask has no image of the same name");
  }

  Batch read(RowSpan rows) const override {
    Batch batch = ImageSplit::read(rows);
    batch.labels = labels_of(rows[0]);
    if (!std::ranges::equal(std::span(batch.labels.shape()).last(2), std::span(batch.inputs.shape()).last(2)))
      throw DataError(mask_folder_ / masks_[rows[0]], "a mask has another size than its image");
    return batch;
  }

  std::vector<std::int64_t> classes() const override {
    std::vector<std::int64_t> classes;
    classes.reserve(masks_.size());
    for (std::int64_t row = 0; row < std::ssize(masks_); ++row)
      classes.push_back(main_class(labels_of(row).values<std::int64_t>()));
    return classes;
  }

  Files write(RowSpan rows, const fs::path& stem) const override {
    return {{"images", copy_rows(folder_, files_, rows, stem.string() + "-images")},
            {"masks", copy_rows(mask_folder_, masks_, rows, stem.string() + "-masks")}};
  }

 private:
  std::uint64_t hash_of_inputs(std::int64_t row) const override {
    return ImageSplit::hash_of_inputs(row) + scattered(hash_of(file_bytes(mask_folder_ / masks_.at(row)).text()));
  }

  static std::map<std::string, std::string> by_stem(const fs::path& folder, const Names& files) {
    std::map<std::string, std::string> found;
    for (const std::string& file : files)
      if (!found.emplace(fs::path(file).replace_extension(), file).second)
        throw DataError(folder / file, "two files differ only in their extension");
    return found;
  }

  Tensor labels_of(std::int64_t row) const {
    const fs::path file = mask_folder_ / masks_.at(row);
    const Tensor mask = read_mask(file);
    Tensor labels = Tensor::allocate("labels", DType::i64, mask.shape());
    const std::function<std::string()> where = [&] {
      return file.string() + (has_values_ ? "" : ", whose dataset lists no \"values\" such as [0, 255]");
    };
    std::ranges::transform(mask.values<std::int32_t>(), labels.mutable_values<std::int64_t>().begin(),
                           [&](std::int32_t value) { return numbered_.class_of(value, where); });
    return labels;
  }

  fs::path mask_folder_;
  Names masks_;
  NumberedClasses numbered_;
  bool has_values_;
};

class Images final : public FileDataset {
 public:
  explicit Images(Options& options) : FileDataset(options) {
    Roles roles{Roles::read_labels(
                    options, "in a table of labels, the column to predict, or for a multilabel problem a list of them"),
                options.get<std::string>("file", "file",
                                         "in a table of labels, the column with each image's path from `images`"),
                options.optional<std::string>("weight", "in a table of labels, a column with each image's weight")
                    .value_or("")};
    TableSpec spec = TableSpec::read(options, TableFormat::csv);
    add_splits(options, [&](const std::string& split) -> Opener {
      if (!options.is_mapping(split)) {
        const auto folder = options.optional<fs::path>(split, "");
        return folder ? Opener([=](const DataSpec& data) { return std::make_unique<ClassFolders>(*folder, data); })
                      : Opener();
      }
      Options& entry = options.section(split, "a folder with a folder for each class, or else these two");
      const auto images = entry.required<fs::path>("images", "the folder with the images");
      spec.source = entry.required<fs::path>("labels", "a CSV or Parquet table with a row for each image");
      roles.group = split == "train" ? group_column() : "";
      if (split == "train") roles.holdout_group = roles.group;
      spec.format = lower(spec.source).ends_with(".parquet") ? TableFormat::parquet : TableFormat::csv;
      return [=](const DataSpec& data) { return std::make_unique<ListedImages>(images, spec, roles, data); };
    });
  }
};

class Masks final : public FileDataset {
 public:
  explicit Masks(Options& options) : FileDataset(options) {
    const auto given =
        options.get<std::vector<int>>("values", {}, "each class's value in a mask, if not 0, 1 and so on", at_least(0));
    if (std::set(given.begin(), given.end()).size() < given.size())
      options.reject("values", "\"values\" lists a value twice");
    Names values;
    for (const int value : given) values.push_back(std::to_string(value));
    add_splits(options, [&](const std::string& split) -> Opener {
      Options* entry = options.optional_section(split, "the folders of this split");
      if (entry == nullptr) return {};
      const auto images = entry->required<fs::path>("images", "the folder with the images");
      const auto masks = entry->required<fs::path>("masks", "a folder with a PNG of the same name for each image");
      return [=](const DataSpec& data) { return std::make_unique<MaskedImages>(images, masks, values, data); };
    });
  }
};

}  // namespace

void add_images(Registry& registry) {
  registry.add<Images>("images", "PNG and JPEG files, in a folder for each class or with a table of labels.");
  registry.add<Masks>("masks", "PNG and JPEG files, each with a mask that has a class for every pixel.");
}

}  // namespace muster::datasets
