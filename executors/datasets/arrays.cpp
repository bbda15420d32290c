// The formats that are plain arrays, apart from IDX.

#include <fmt/format.h>

#include <muster/files.hpp>
#include <muster/safetensors.hpp>

#include "array_split.hpp"
#include "npy.hpp"

namespace muster::datasets {
namespace {

struct Npy {
  static Tensor read(const fs::path& file, const Names& names) { return read_npy(file, names); }
  static Split::Files write(const Tensor& x, const Tensor& y, const fs::path& stem) {
    Split::Files files{{"x", stem.string() + "-x.npy"}, {"y", stem.string() + "-y.npy"}};
    write_npy(files["x"], x);
    write_npy(files["y"], y);
    return files;
  }
};

struct Safetensors {
  static Tensor read(const fs::path& file, const Names& names) {
    const Payload all{.tensors = load_safetensors(file)};
    if (all.tensors.size() == 1 && names.size() > 1) return all.tensors.front();
    for (const std::string& name : names)
      if (all.find(name) != nullptr) return all.at(name);
    throw DataError(file, fmt::format("a file must hold one tensor, or one named \"{}\"", names.front()));
  }
  static Split::Files write(const Tensor& x, const Tensor& y, const fs::path& stem) {
    const fs::path file = stem.string() + ".safetensors";
    save_safetensors(file, {x.renamed("x"), y.renamed("y")});
    return {{"x", file}, {"y", file}};
  }
};

template <class Format>
class Arrays final : public FileDataset {
 public:
  explicit Arrays(Options& options) : FileDataset(options) {
    const bool channels_last = options.get("channels_last", false, "images are [samples, height, width, channels]");
    add_splits(options, [&](const std::string& split) -> Opener {
      // The names that Keras, MedMNIST and numpy.savez give.
      Names x_names{"x", "x_" + split, split + "_x", split + "_images", "images", "arr_0"};
      Names y_names{"y", "y_" + split, split + "_y", split + "_labels", "labels", "arr_1"};
      std::optional<fs::path> x;
      std::optional<fs::path> y;
      if (options.is_mapping(split)) {
        Options& entry = options.section(split, "one file with both arrays, or else these");
        x = entry.required<fs::path>("x", "the inputs, with a sample along the first dimension");
        y = entry.optional<fs::path>("y", "the labels: classes, findings, masks or measurements");
        for (const auto& [key, names] : {std::pair("x_name", &x_names), {"y_name", &y_names}})
          if (const auto name = entry.optional<std::string>(key, "the array's name, in a file with several arrays"))
            *names = {*name};
      } else {
        x = y = options.optional<fs::path>(split, "");
      }
      if (!x) return {};
      return [=](const DataSpec& data) {
        return std::make_unique<ArraySplit>(Array{Format::read(*x, x_names), *x},
                                            y ? std::optional(Array{Format::read(*y, y_names), *y}) : std::nullopt,
                                            data, Format::write, channels_last);
      };
    });
  }
};

/// A record is a label's byte, and then the red, green and blue planes of a 32x32 image.
class Cifar10 final : public FileDataset {
 public:
  explicit Cifar10(Options& options) : FileDataset(options) {
    add_splits(options, [&](const std::string& split) -> Opener {
      const auto files =
          options.optional<std::vector<fs::path>>(split, "this split's batches, such as data_batch_1.bin");
      return files ? Opener([=](const DataSpec& data) { return load(*files, data); }) : Opener();
    });
  }

 private:
  static constexpr std::size_t pixels = 3072;

  static std::unique_ptr<ArraySplit> load(const std::vector<fs::path>& files, const DataSpec& data) {
    std::int64_t count = 0;
    for (const fs::path& file : files) {
      const std::size_t size = file_bytes(file).size();
      if (size % (pixels + 1) != 0)
        throw DataError(file, "a file is no batch of CIFAR-10's binary version, whose records have 3073 bytes");
      count += static_cast<std::int64_t>(size / (pixels + 1));
    }
    Tensor images = Tensor::allocate("", DType::u8, {count, 3, 32, 32});
    Tensor labels = Tensor::allocate("", DType::u8, {count});
    std::size_t row = 0;
    for (const fs::path& file : files) {
      const Bytes bytes = file_bytes(file);
      for (auto rest = bytes.view(); rest.size() > pixels && row < labels.size();
           rest = rest.subspan(pixels + 1), ++row) {
        labels.mutable_bytes()[row] = rest[0];
        std::ranges::copy(rest.subspan(1, pixels), images.mutable_bytes().subspan(row * pixels).begin());
      }
    }
    const std::string shown = files.empty() ? "" : files.front().string() + (files.size() > 1 ? " and the rest" : "");
    return std::make_unique<ArraySplit>(Array{images, shown}, Array{labels, shown}, data, write);
  }

  static Split::Files write(const Tensor& images, const Tensor& labels, const fs::path& stem) {
    std::string records;
    for (std::size_t row = 0; row < labels.size(); ++row)
      records.append(labels.bytes().text().substr(row, 1)).append(images.bytes().text().substr(row * pixels, pixels));
    save_file(stem.string() + ".bin", Bytes::copy_of(records));
    return {{"", stem.string() + ".bin"}};
  }
};

}  // namespace

void add_arrays(Registry& registry) {
  registry.add<Arrays<Npy>>("npy", "Inputs and labels in NumPy's .npy or .npz files.");
  registry.add<Arrays<Npy>>("npz", "The same as npy.");
  registry.add<Arrays<Safetensors>>("safetensors", "Inputs and labels as tensors in safetensors files.");
  registry.add<Cifar10>("cifar10", "The batches of CIFAR-10's binary version.");
}

}  // namespace muster::datasets
