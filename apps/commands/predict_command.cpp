#include <cmath>
#include <numeric>
#include <set>

#include <muster/parallel.hpp>
#include <muster/table_summary.hpp>
#include <muster/text.hpp>

#include "commands/commands.hpp"
#include "core/base/file.hpp"
#include "core/job/task_context.hpp"
#include "core/plugins/code_policy.hpp"
#include "images/image_file.hpp"
#include "output_file.hpp"
#include "predict/input_entry.hpp"
#include "predict/trained_model.hpp"
#include "site/site_config.hpp"

namespace muster::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t batch_size = 32;

struct PredictArguments {
  fs::path result;
  fs::path input;
  fs::path out;
  ModelChoice model;
  fs::path config;
  std::string dataset;
  bool overwrite = false;
  std::string id;
  std::string device = "auto";
  std::vector<std::string> overrides;
  std::vector<fs::path> plugins;
};

/// Collects a table, or writes a mask for each sample.
class Predictions {
 public:
  Predictions(const DataSpec& data, const Split& split, fs::path out, const OutputGuard& guard)
      : data_(data), split_(split), out_(std::move(out)), guard_(guard) {}

  void add(const Tensor& outputs, const Rows& rows) {
    const std::size_t width = outputs.size() / rows.size();
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const auto own = outputs.values<float>().subspan(i * width, width);
      // A class's score can be minus infinity, which is a probability of 0.
      const auto is_broken = [this](float value) {
        return std::isnan(value) || (std::isinf(value) && (value > 0 || data_.regression()));
      };
      if (std::ranges::any_of(own, is_broken) || !std::isfinite(std::ranges::max(own)))
        throw Error(
            fmt::format("the model's output for the sample {} is not finite; look for an extreme value in it, or for "
                        "training that diverged",
                        split_.id(rows[i])));
      if (outputs.shape().size() == 4 && !data_.regression())
        write_mask_of(own, outputs.shape(), rows[i]);
      else
        add_line(own, rows[i]);
    }
  }

  /// For a model that has read the table itself.
  void add_all(const Tensor& outputs) {
    const std::size_t width = outputs.shape().at(1);
    add_header(width);
    for (std::int64_t row = 0; row < outputs.shape().front(); ++row) {
      const auto own = outputs.values<double>().subspan(row * width, width);
      if (std::isfinite(own.back())) {
        add_line(own, row);
        continue;
      }
      table_ += csv_cell(split_.id(row)) + std::string(width + (data_.regression() ? 0 : 1), ',') + "\n";
      ++unpredicted;
    }
  }

  std::size_t unpredicted = 0;

  void finish() const {
    if (!masks_.empty()) return;
    write_file(out_, table_);
    guard_.mark(out_);
  }

 private:
  std::string class_name(std::size_t index) const {
    return index < data_.classes.size() ? data_.classes[index] : std::to_string(index);
  }

  void add_header(std::size_t width) {
    guard_.check(out_);
    table_ = data_.regression() ? "id" : "id,class";
    for (std::size_t i = 0; i < width; ++i)
      table_ += "," + csv_cell(!data_.regression() ? "p_" + class_name(i)
                                                   : (width == 1 ? "value" : fmt::format("value_{}", i)));
    table_ += "\n";
  }

  template <class T>
  void add_line(std::span<const T> outputs, std::int64_t row) {
    if (table_.empty()) add_header(outputs.size());
    table_ += csv_cell(split_.id(row));
    if (data_.regression()) {
      for (const T value : outputs) table_ += fmt::format(",{}", value);
    } else if (data_.multilabel()) {
      std::string found;
      for (std::size_t i = 0; i < outputs.size(); ++i)
        if (outputs[i] >= 0) found.append(found.empty() ? "" : "|") += class_name(i);
      table_ += "," + csv_cell(found);
      for (const T score : outputs) table_ += fmt::format(",{:.12g}", 1 / (1 + std::exp(-static_cast<double>(score))));
    } else {
      const auto top = std::ranges::max_element(outputs);
      const auto odds = [&](T score) { return std::exp(static_cast<double>(score) - *top); };
      const double total = std::transform_reduce(outputs.begin(), outputs.end(), 0.0, std::plus(), odds);
      table_ += "," + csv_cell(class_name(top - outputs.begin()));
      for (const T score : outputs) table_ += fmt::format(",{:.12g}", odds(score) / total);
    }
    table_ += "\n";
  }

  void name_masks() {
    if (fs::exists(out_) && !fs::is_directory(out_))
      throw InputError(out_.string() + " is a file, and masks need a folder");
    std::set<fs::path> taken;
    for (std::int64_t row = 0; std::cmp_less(row, split_.size()); ++row)
      if (!taken.insert(masks_.emplace_back(path_inside(out_, split_.id(row)).replace_extension(".png"))).second)
        throw InputError(fmt::format("two images would both have the mask {}; rename one", masks_.back().string()));
    for (const fs::path& mask : masks_) guard_.check(mask);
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
    guard_.mark(masks_[row]);
  }

  const DataSpec& data_;
  const Split& split_;
  fs::path out_;
  const OutputGuard& guard_;
  std::string table_;
  std::vector<fs::path> masks_;
};

void predict_batches(Context& context, const TrainedModel& model, const Payload& weights, const std::string& dataset,
                     Predictions& predictions) {
  const Model::Predictor predict = context.model().predictor(weights, context);
  if (!predict) throw InputError(fmt::format("a model of the type {} cannot predict", model.entry().type()));
  const Samples samples(context, dataset, "test", model.statistics());
  // Images that keep their own sizes go one at a time.
  samples.stream(samples.split().decodes() && model.data().resize.empty() ? 1 : batch_size,
                 [&](const Batch& batch, const Rows& rows) {
                   predictions.add(predict(batch.inputs), rows);
                   return true;
                 });
}

void run_predict(const PredictArguments& arguments) {
  const TrainedModel model(arguments.result);
  DataSpec data = model.data();
  Setting entry = input_entry(
      arguments.input, data,
      arguments.config.empty() ? model.reading() : SiteConfig::load(arguments.config).reading_of(arguments.dataset));
  if (!arguments.id.empty()) entry.put("id", Setting::scalar(arguments.id)).where = "--id";
  for (const std::string& assignment : arguments.overrides) apply_override(entry, assignment);
  if (model.lacks_number_marks() && arguments.config.empty() && entry.find("na") == nullptr && is_table(entry))
    throw InputError(
        "at the sites, a number such as -999 stood for a missing cell, and this result does not know which. Say how to "
        "read the input: with --config SITE_YML --dataset NAME, or with its own marks, as in --set 'na=[-999]' or "
        "--set 'na=[NA]'");
  // The summary has the count of the rows that are left out.
  data.summarize = entry.find("where") != nullptr;
  Catalog catalog;
  CodePolicy{.plugins = arguments.plugins}.load_plugins(catalog);
  const TrainedModel::Weights weights = model.load(arguments.model, catalog);
  const OutputGuard guard("predict",
                          {arguments.input, arguments.config, weights.file, model.folder() / "inference.json",
                           arguments.result / "summary.json", model.folder() / "model.json"},
                          arguments.overwrite);
  ComponentHost lone({.job = {.folder = model.folder(), .data = data},
                      .site = "predict",
                      .model = model.entry(),
                      .components = {.datasets = {ComponentEntry::of(ComponentKind::dataset, entry, {})}},
                      .resources = {arguments.device, static_cast<int>(usable_cores())},
                      .log = Log("predict")},
                     catalog);
  TaskContext context(lone);
  const std::string test = "test";
  const Split& split = open_split(context, entry.key, test, context.job().data);
  if (split.size() == 0) throw InputError(arguments.input.string() + " has no samples");
  Predictions predictions(data, split, arguments.out, guard);
  if (data.use == DataSpec::Use::columns)
    predictions.add_all(context.model().predict_table(split, context));
  else
    predict_batches(context, model, weights.payload, entry.key, predictions);
  predictions.finish();
  fmt::print(stderr, "The predictions of {} for {} are in {}\n", weights.description, plural(split.size(), "sample"),
             arguments.out.string());
  if (predictions.unpredicted > 0)
    fmt::print(stderr,
               "{} of them are empty, for a missing value, one that the formula cannot take, or a category that the "
               "model has no estimate for\n",
               predictions.unpredicted);
  if (const TableSummary* table = split.summary(); table != nullptr && table->left_out > 0)
    fmt::print(stderr, "The dataset's \"where\" has left out {} of the {} rows\n", table->left_out, table->rows_read);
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
  add_overwrite_option(command, arguments.overwrite);
  CLI::Option* best =
      command.add_option("--best", arguments.model.best, "Use the best model by this split")->type_name("SPLIT");
  CLI::Option* last =
      command.add_flag("--last", arguments.model.last, "Use the last model, even if training stopped early")
          ->excludes(best);
  command.add_option("--model", arguments.model.file, "Use these weights, such as a participant's own")
      ->excludes(best, last)
      ->type_name("FILE");
  CLI::Option* config =
      command.add_option("--config", arguments.config, "Read the input as a dataset of this site.yml is read")
          ->type_name("SITE_YML");
  config->needs(command.add_option("--dataset", arguments.dataset, "That dataset")->needs(config)->type_name("NAME"));
  command.add_option("--id", arguments.id, "The column that names a table's rows (default: their places in the file)")
      ->type_name("COLUMN");
  command.add_option("--device", arguments.device, "auto, cpu or cuda:N")->capture_default_str();
  add_set_option(command, arguments.overrides);
  command.get_option("--set")->description("An option of the input's format, as in skip_rows=2; may be repeated");
  add_plugins_option(command, arguments.plugins);
}

}  // namespace muster::cli
