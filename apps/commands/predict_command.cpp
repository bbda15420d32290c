#include <cmath>
#include <numeric>
#include <set>

#include <nlohmann/json.hpp>

#include <muster/parallel.hpp>
#include <muster/safetensors.hpp>
#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/job/code_policy.hpp"
#include "core/job/task_context.hpp"
#include "images/image_file.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t batch_size = 32;

struct PredictArguments {
  fs::path result;
  fs::path input;
  fs::path out;
  std::string best;
  std::string id;
  std::string device = "auto";
  std::vector<std::string> overrides;
  std::vector<fs::path> plugins;
};

/// The entry that site.yml would have for the input, as its `test` split.
Setting dataset_entry(const PredictArguments& arguments, const DataSpec& data) {
  if (!fs::exists(arguments.input)) throw InputError("there is no " + arguments.input.string());
  std::string name = arguments.input.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::vector<std::tuple<std::vector<std::string>, const char*, const char*>> formats{
      {{"*.csv", "*.tsv", "*.txt"}, "csv", ""},
      {{"*.parquet", "*.pq"}, "parquet", ""},
      {{"*.npy", "*.npz"}, "npy", "x"},
      {{"*.safetensors"}, "safetensors", "x"},
      {{"*.bin"}, "cifar10", ""},
      {{"*ubyte*", "*images.gz", "*.idx*"}, "idx", "images"},
      {{"*"}, "images", ""}};
  // LIBSVM files have no usual ending, but a model that was trained on them has their columns.
  const bool libsvm = !data.columns.empty() && data.columns.front().starts_with('#') &&
                      !matches_any({"*.csv", "*.tsv", "*.parquet"}, name);
  const auto& [patterns, format, key] =
      fs::is_directory(arguments.input)
          ? formats.back()
          : *std::ranges::find_if(formats, [&](const auto& one) { return matches_any(std::get<0>(one), name); });
  Setting entry{.key = "input", .where = "--input"};
  entry.put("format", Setting::scalar(libsvm ? "libsvm" : format));
  Setting& split = entry.put("test", *key == 0 || libsvm ? Setting::scalar(arguments.input) : Setting());
  if (*key != 0 && !libsvm) split.put(key, Setting::scalar(arguments.input));
  if (!arguments.id.empty()) entry.put("id", Setting::scalar(arguments.id)).where = "--id";
  for (const std::string& assignment : arguments.overrides) apply_override(entry, assignment);
  return entry;
}

/// A result folder's inference.json.
struct Inference {
  explicit Inference(const fs::path& folder) : source{.folder = folder, .confined = true} {
    const fs::path file = folder / "inference.json";
    if (!fs::exists(file))
      throw InputError(
          fmt::format("{} has no inference.json; predicting takes the result folder of a job whose model has a type, "
                      "such as torch.mlp",
                      folder.string()));
    root = load_yaml(file);
    OptionReader reader(root, "inference.json", source);
    require_known_format(file, reader.required<int>("format", "its version"), inference_format);
    data = DataSpec::read(reader.section("data", ""));
    data.use = DataSpec::Use::prediction;
    // With no statistics at all, as for trees, a missing number stays missing.
    Options* pooled = reader.optional_section("statistics", "");
    for (const std::string& column : data.numeric_columns())
      for (const std::string& key : {mean_key(column), deviation_key(column)})
        if (const auto value = pooled != nullptr ? pooled->optional<double>(key, "") : NAN) statistics[key] = *value;
    Options* best = reader.optional_section("best_iterations", "");
    grows_in_iterations = best != nullptr;
    for (const std::string& split : best != nullptr ? best->keys() : std::vector<std::string>())
      best_iterations[split] = best->required<int>(split, "", at_least(0));
    if (reader.take("model") == nullptr) reader.reject("model", "it names no model");
    model = ComponentEntry::of(ComponentKind::model, *root.find("model"), source);
  }

  OptionSource source;
  Setting root;
  DataSpec data;
  Metadata statistics;
  /// As trees do. Such a model lies in a file that its entry names, and its best versions are its first iterations.
  bool grows_in_iterations = false;
  /// By split.
  std::map<std::string, std::int64_t> best_iterations;
  std::optional<ComponentEntry> model;
};

Payload load_weights(const PredictArguments& arguments, const Inference& inference) {
  if (inference.best_iterations.contains(arguments.best))
    return {.meta = {{"iterations", inference.best_iterations.at(arguments.best) + 1}}};
  if (arguments.best.empty() && inference.grows_in_iterations) return {};
  if (arguments.best.empty()) return {.tensors = load_safetensors(arguments.result / "model.safetensors")};
  std::vector<std::string> splits;
  splits.reserve(inference.best_iterations.size());
  for (const auto& [split, iteration] : inference.best_iterations) splits.push_back(split);
  std::error_code absent;
  for (const auto& entry : fs::directory_iterator(arguments.result / "best", absent))
    if (entry.path().extension() == ".safetensors") splits.push_back(entry.path().stem());
  if (std::ranges::count(splits, arguments.best) == 0)
    throw InputError(fmt::format("{} has no best model for \"{}\"{}", arguments.result.string(), arguments.best,
                                 suggest(arguments.best, splits)));
  return {.tensors = load_safetensors(arguments.result / "best" / (arguments.best + ".safetensors"))};
}

/// Collects a table, or writes a mask for each sample.
class Predictions {
 public:
  Predictions(const DataSpec& data, const Split& split, fs::path out)
      : data_(data), split_(split), out_(std::move(out)) {}

  void add(const Tensor& outputs, const Rows& rows) {
    const std::size_t width = outputs.size() / rows.size();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto own = outputs.values<float>().subspan(i * width, width);
      if (outputs.shape().size() == 4 && !data_.regression())
        write_mask_of(own, outputs.shape(), rows[i]);
      else
        add_line(own, rows[i]);
    }
  }

  void finish() const {
    if (masks_.empty()) write_file(out_, table_);
  }

 private:
  std::string class_name(std::size_t index) const {
    return index < data_.classes.size() ? data_.classes[index] : std::to_string(index);
  }

  void add_header(std::size_t width) {
    table_ = data_.regression() ? "id" : "id,class";
    for (std::size_t i = 0; i < width; ++i)
      table_ += "," + csv_cell(!data_.regression() ? "p_" + class_name(i)
                                                   : (width == 1 ? "value" : fmt::format("value_{}", i)));
    table_ += "\n";
  }

  void add_line(std::span<const float> outputs, std::int64_t row) {
    if (table_.empty()) add_header(outputs.size());
    table_ += csv_cell(split_.id(row));
    if (data_.regression()) {
      for (const float value : outputs) table_ += fmt::format(",{}", value);
    } else {
      const auto top = std::ranges::max_element(outputs);
      const auto odds = [&](float score) { return std::exp(static_cast<double>(score) - *top); };
      const double total = std::transform_reduce(outputs.begin(), outputs.end(), 0.0, std::plus(), odds);
      table_ += "," + csv_cell(class_name(top - outputs.begin()));
      for (const float score : outputs) table_ += fmt::format(",{:.12g}", odds(score) / total);
    }
    table_ += "\n";
  }

  void name_masks() {
    require_empty_folder(out_);
    std::set<fs::path> taken;
    for (std::int64_t row = 0; std::cmp_less(row, split_.size()); ++row)
      if (!taken.insert(masks_.emplace_back(path_inside(out_, split_.id(row)).replace_extension(".png"))).second)
        throw InputError(fmt::format("two images would both have the mask {}; rename one", masks_.back().string()));
  }

  void write_mask_of(std::span<const float> scores, const Shape& shape, std::int64_t row) {
    if (masks_.empty()) name_masks();
    Tensor mask = Tensor::zeros("mask", DType::i64, {shape[2], shape[3]});
    const auto labels = mask.mutable_values<std::int64_t>();
    for (std::int64_t one = 1; one < shape[1]; ++one)
      for (std::size_t pixel = 0; pixel < labels.size(); ++pixel)
        if (scores[(one * labels.size()) + pixel] > scores[(labels[pixel] * labels.size()) + pixel])
          labels[pixel] = one;
    if (!data_.resize.empty()) {
      const Shape own = split_.read({&row, 1}).inputs.shape();
      mask = resized(mask, own.end()[-2], own.back());
    }
    write_mask(masks_[row], mask, shape[1]);
  }

  const DataSpec& data_;
  const Split& split_;
  fs::path out_;
  std::string table_;
  std::vector<fs::path> masks_;
};

void run_predict(const PredictArguments& arguments) {
  const Inference inference(arguments.result);
  Setting entry = dataset_entry(arguments, inference.data);
  if (std::error_code absent;
      fs::is_regular_file(arguments.input) && fs::equivalent(arguments.input, arguments.out, absent))
    throw InputError("--out is the input file, which would be lost");
  Catalog catalog;
  CodePolicy{.plugins = arguments.plugins}.load_plugins(catalog);
  ComponentHost lone({.job = {.folder = arguments.result, .data = inference.data},
                      .site = "predict",
                      .model = inference.model,
                      .components = {.datasets = {ComponentEntry::of(ComponentKind::dataset, entry, {})}},
                      .resources = {arguments.device, static_cast<int>(usable_cores())},
                      .log = Log("predict")},
                     catalog);
  TaskContext context(lone);
  const Model::Predictor predict = context.model().predictor(load_weights(arguments, inference), context);
  if (!predict) throw InputError(fmt::format("a model of the type {} cannot predict", inference.model->type()));
  const Samples samples(context, entry.key, "test", inference.statistics);
  if (samples.size() == 0) throw InputError(arguments.input.string() + " has no samples");

  Predictions predictions(inference.data, samples.split(), arguments.out);
  // Images that keep their own sizes go one at a time.
  samples.stream(samples.split().decodes() && inference.data.resize.empty() ? 1 : batch_size,
                 [&](const Batch& batch, const Rows& rows) {
                   predictions.add(predict(batch.inputs), rows);
                   return true;
                 });
  predictions.finish();
  fmt::print(stderr, "The predictions for {} sample{} are in {}\n", samples.size(), samples.size() == 1 ? "" : "s",
             arguments.out.string());
}

}  // namespace

void add_predict(CLI::App& app) {
  const auto [command, arguments] =
      add_command(app, "predict", "Apply a trained model to new data, with no server", run_predict);
  command.add_option("result", arguments.result, "A result folder")->required()->type_name("DIR");
  command.add_option("--input", arguments.input, "A table, an array, an image, or a folder of images")
      ->required()
      ->type_name("PATH");
  command.add_option("--out", arguments.out, "The CSV file to write, or for masks a folder")
      ->required()
      ->type_name("PATH");
  command.add_option("--best", arguments.best, "Use the best model by this split (default: the last model)")
      ->type_name("SPLIT");
  command.add_option("--id", arguments.id, "The column that names a table's rows (default: their numbers)")
      ->type_name("COLUMN");
  command.add_option("--device", arguments.device, "auto, cpu or cuda:N")->capture_default_str();
  add_set_option(command, arguments.overrides);
  command.get_option("--set")->description("An option of the input's format, as in skip_rows=2; may be repeated");
  add_plugins_option(command, arguments.plugins);
}

}  // namespace muster::cli
