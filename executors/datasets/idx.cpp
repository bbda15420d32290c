// The IDX files of MNIST and its kin: two zero bytes, a type, a rank, big-endian sizes, and then the values.

#include <array>
#include <cerrno>
#include <system_error>

#include <fmt/format.h>
#include <zlib.h>

#include <muster/plugin.hpp>
#include <muster/text.hpp>

namespace muster::datasets {
namespace {

namespace fs = std::filesystem;

constexpr std::uint8_t unsigned_bytes = 0x08;
constexpr std::size_t chunk_bytes = std::size_t{1} << 20U;

/// zlib reads a file whether it is gzipped or not.
class GzipFile {
 public:
  GzipFile(const fs::path& path, const char* mode) : path_(path), file_(gzopen(path.c_str(), mode), gzclose) {
    if (!file_) throw InputError(fmt::format("cannot open {}: {}", path_, std::generic_category().message(errno)));
  }

  /// Returns how many bytes there were.
  std::size_t read(std::span<std::uint8_t> out) {
    const std::size_t count = gzfread(out.data(), 1, out.size(), file_.get());
    check("read");
    return count;
  }
  void write(std::span<const std::uint8_t> bytes) {
    gzfwrite(bytes.data(), 1, bytes.size(), file_.get());
    check("write");
  }
  void close() {
    if (gzclose(file_.release()) != Z_OK)
      throw Error(fmt::format("cannot write {}: {}", path_, std::generic_category().message(errno)));
  }

 private:
  void check(const char* verb) {
    int code = Z_OK;
    const char* message = gzerror(file_.get(), &code);
    if (code != Z_OK) throw InputError(fmt::format("cannot {} {}", verb, message));
  }

  std::string path_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

struct IdxArray {
  Shape shape;
  std::vector<std::uint8_t> values;

  std::size_t row_size() const { return shape[0] == 0 ? 0 : values.size() / shape[0]; }
  std::span<const std::uint8_t> row(std::int64_t index) const {
    if (index < 0 || index >= shape[0]) throw Error(fmt::format("there is no sample {} among {}", index, shape[0]));
    return std::span(values).subspan(index * row_size(), row_size());
  }
};

IdxArray read_idx(const fs::path& path) {
  const auto fault = [&](const std::string& what) { return InputError(fmt::format("{} {}", path.string(), what)); };
  GzipFile file(path, "rbe");
  std::array<std::uint8_t, 4> word{};
  if (file.read(word) != word.size() || word[0] != 0 || word[1] != 0 || word[3] == 0) throw fault("is not an IDX file");
  if (word[2] != unsigned_bytes)
    throw fault(fmt::format("holds IDX type 0x{:02x}, and only unsigned bytes (0x08) are supported", word[2]));
  IdxArray array{.shape = Shape(word[3])};
  std::size_t size = 1;
  for (std::int64_t& extent : array.shape) {
    if (file.read(word) != word.size()) throw fault("is cut short in its header");
    for (const std::uint8_t byte : word) extent = (extent * 256) + byte;
    if (__builtin_mul_overflow(size, extent, &size)) throw fault("has an impossible shape");
  }
  // Memory grows with what the file holds, not with what its header claims.
  while (array.values.size() < size) {
    const std::size_t count = std::min(chunk_bytes, size - array.values.size());
    array.values.resize(array.values.size() + count);
    if (file.read(std::span(array.values).last(count)) != count)
      throw fault(fmt::format("is cut short: its shape is {}", to_string(array.shape)));
  }
  if (file.read(word) != 0) throw fault(fmt::format("has more values than its shape {}", to_string(array.shape)));
  return array;
}

void write_idx(const fs::path& path, const IdxArray& array, std::span<const std::int64_t> rows) {
  // Level 1 is several times as fast as the default, for files a few percent larger.
  GzipFile file(path, "wb1e");
  Shape shape = array.shape;
  shape[0] = std::ssize(rows);
  std::vector<std::uint8_t> header{0, 0, unsigned_bytes, static_cast<std::uint8_t>(shape.size())};
  for (const std::int64_t extent : shape)
    for (const unsigned shift : {24U, 16U, 8U, 0U}) header.push_back(static_cast<std::uint8_t>(extent >> shift));
  file.write(header);
  for (const std::int64_t row : rows) file.write(array.row(row));
  file.close();
}

struct SplitFiles {
  fs::path images;
  fs::path labels;
};

class IdxSplit final : public Split {
 public:
  explicit IdxSplit(const SplitFiles& files) : images_(read_idx(files.images)), labels_(read_idx(files.labels)) {
    if (labels_.shape.size() != 1 || images_.shape.size() < 2)
      throw InputError(fmt::format(
          "{} has shape {} and {} has shape {}, but images need several dimensions and labels one; are they swapped?",
          files.images.string(), to_string(images_.shape), files.labels.string(), to_string(labels_.shape)));
    if (images_.shape[0] != labels_.shape[0])
      throw InputError(fmt::format("{} has {} images, but {} has {} labels", files.images.string(), images_.shape[0],
                                   files.labels.string(), labels_.shape[0]));
  }

  std::size_t size() const override { return labels_.values.size(); }
  std::vector<std::int64_t> classes() const override { return {labels_.values.begin(), labels_.values.end()}; }

  Batch read(std::span<const std::int64_t> rows) const override {
    Shape shape = images_.shape;
    shape[0] = std::ssize(rows);
    if (shape.size() == 3) shape.insert(shape.begin() + 1, 1);
    Batch batch{Tensor::allocate("inputs", DType::f32, shape), Tensor::allocate("labels", DType::i64, {shape[0]})};
    auto input = batch.inputs.mutable_values<float>().begin();
    auto label = batch.labels.mutable_values<std::int64_t>().begin();
    for (const std::int64_t row : rows) {
      input = std::ranges::transform(images_.row(row), input, [](std::uint8_t pixel) {
                return static_cast<float>(pixel) / 255;
              }).out;
      *label++ = labels_.values[row];
    }
    return batch;
  }

  std::map<std::string, fs::path> write(std::span<const std::int64_t> rows, const fs::path& stem) const override {
    const SplitFiles files{stem.string() + "-images.gz", stem.string() + "-labels.gz"};
    write_idx(files.images, images_, rows);
    write_idx(files.labels, labels_, rows);
    return {{"images", files.images}, {"labels", files.labels}};
  }

 private:
  IdxArray images_;
  IdxArray labels_;
};

class IdxDataset final : public Dataset {
 public:
  explicit IdxDataset(Options& options) {
    for (const char* split : {"train", "val", "test"})
      if (Options* entry = options.optional_section(split, "the files of this split"))
        files_[split] = {entry->required<fs::path>("images", "an IDX file of unsigned bytes, gzipped or not"),
                         entry->required<fs::path>("labels", "an IDX file with the class of each image")};
  }

  std::vector<std::string> splits() const override {
    std::vector<std::string> names;
    names.reserve(files_.size());
    for (const auto& [name, files] : files_) names.push_back(name);
    return names;
  }

  const Split& open(const std::string& split) override {
    const auto files = files_.find(split);
    if (files == files_.end())
      throw InputError(fmt::format("the dataset has no split \"{}\"{}", split, suggest(split, splits())));
    return opened_.try_emplace(split, files->second).first->second;
  }

 private:
  std::map<std::string, SplitFiles> files_;
  std::map<std::string, IdxSplit> opened_;
};

}  // namespace
}  // namespace muster::datasets

MUSTER_PLUGIN(registry) {
  registry.add<muster::datasets::IdxDataset>("idx", "Images and labels in IDX files, as MNIST has them.");
}
