#include <set>

#include <fmt/format.h>

#include <muster/dataset.hpp>
#include <muster/options.hpp>
#include <muster/text.hpp>

namespace muster {
namespace {

using Names = std::vector<std::string>;

Names distinct(const Options& options, const std::string& key, Names names) {
  std::set<std::string> seen;
  for (const std::string& name : names)
    if (!seen.insert(name).second) options.reject(key, fmt::format("\"{}\" lists \"{}\" twice", key, name));
  return names;
}

void read_table(Options& options, DataSpec& data) {
  data.columns =
      distinct(options, "columns",
               options.optional<Names>("columns", "the columns of a table that are the model's inputs, in order")
                   .value_or(Names()));
  data.standardize = options.get("standardize", true, "scales numbers by the pooled mean and deviation");
  Options* categorical = options.optional_section("categorical", "the categories of each text column");
  for (const std::string& column : categorical != nullptr ? categorical->keys() : Names()) {
    if (!data.columns.empty() && std::ranges::count(data.columns, column) == 0)
      categorical->reject(column,
                          fmt::format("\"{}\" is not in data.columns{}", column, suggest(column, data.columns)));
    data.categorical[column] = distinct(
        *categorical, column,
        categorical->required<Names>(column, "that column's categories; the first is the reference in a regression"));
  }
  Options* statistics = options.optional_section(
      "statistics", "[mean, deviation] of numeric columns, which the sites are then not asked for");
  const Names numeric = data.numeric_columns();
  for (const std::string& column : statistics != nullptr ? statistics->keys() : Names()) {
    const auto pair = statistics->required<std::vector<double>>(column, "that column's mean and deviation");
    if (std::ranges::count(numeric, column) == 0)
      statistics->reject(
          column, fmt::format("\"{}\" is no numeric column of data.columns{}", column, suggest(column, numeric)));
    if (pair.size() != 2 || pair[1] <= 0)
      statistics->reject(column, fmt::format("\"{}\" needs [mean, deviation], with a deviation above 0", column));
    data.statistics[column] = {pair[0], pair[1]};
  }
}

void read_images(Options& options, DataSpec& data) {
  data.resize =
      options.optional<Shape>("resize", "an image's height and width", {.min = 1, .max = 16384}).value_or(Shape());
  if (data.resize.size() == 1) data.resize.push_back(data.resize.front());
  if (data.resize.size() > 2) options.reject("resize", "\"resize\" must be [height, width], or one number for both");
  data.channels =
      options.optional<int>("channels", "an image's channels: 1 for grey, 3 for colour", at_least(1)).value_or(0);
  if (Options* normalize =
          options.optional_section("normalize", "scales each pixel, from 0 to 1, as (pixel - mean) / std")) {
    data.mean = normalize->required<std::vector<double>>("mean", "the mean of each channel, or one for all");
    data.deviation =
        normalize->required<std::vector<double>>("std", "the deviation of each channel, or one for all", above(0));
  }
}

}  // namespace

DataSpec DataSpec::read(Options& options) {
  DataSpec data;
  data.problem = options.choice("problem", {"auto", "classification", "regression", "segmentation", "multilabel"},
                                "what the labels are; auto takes it from the executors or the data");
  data.classes = distinct(options, "classes",
                          options.optional<Names>("classes", "the names of the classes, in order").value_or(Names()));
  if (data.multilabel() && data.classes.empty())
    options.reject("classes", "a multilabel problem needs data.classes: its findings, as in [edema, effusion]");
  if (data.classes.size() == 1)
    options.reject("classes", "\"classes\" must name at least two, as in [benign, malignant]");
  if (data.regression() && !data.classes.empty()) options.reject("classes", "a regression has no classes");
  data.ignore = options.optional<std::int64_t>("ignore", "a label that counts in no loss and no metric");
  read_table(options, data);
  read_images(options, data);
  return data;
}

Names DataSpec::numeric_columns() const {
  Names numeric = columns;
  std::erase_if(numeric, [this](const std::string& column) { return categorical.contains(column); });
  return numeric;
}

}  // namespace muster
