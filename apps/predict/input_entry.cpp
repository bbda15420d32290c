#include "predict/input_entry.hpp"

#include <muster/text.hpp>

namespace muster::cli {

bool is_table(const Setting& entry) {
  const Setting* format = entry.find("format");
  return format != nullptr && matches_any({"csv", "parquet", "xlsx", "postgresql"}, format->text);
}

Setting input_entry(const std::filesystem::path& input, const DataSpec& data, const Setting& reading) {
  if (!std::filesystem::exists(input)) throw InputError("there is no " + input.string());
  std::string name = input.filename();
  std::ranges::transform(name, name.begin(), [](unsigned char letter) { return std::tolower(letter); });
  const std::vector<std::tuple<std::vector<std::string>, const char*, const char*>> formats{
      {{"*.csv", "*.tsv", "*.txt", "*.csv.gz", "*.tsv.gz", "*.txt.gz"}, "csv", ""},
      {{"*.xlsx", "*.xlsm", "*.xls"}, "xlsx", ""},
      {{"*.parquet", "*.pq"}, "parquet", ""},
      {{"*.npy", "*.npz"}, "npy", "x"},
      {{"*.safetensors"}, "safetensors", "x"},
      {{"*.bin"}, "cifar10", ""},
      {{"*ubyte*", "*images.gz", "*.idx*"}, "idx", "images"},
      {{"*"}, "images", ""}};
  // LIBSVM files have no usual ending, but a model that was trained on them has their columns.
  const bool libsvm = !data.columns.empty() && data.columns.front().starts_with('#') && !is_table(reading) &&
                      !matches_any({"*.csv", "*.tsv", "*.gz", "*.xlsx", "*.parquet"}, name);
  const Setting* known = reading.find("format");
  // For a model of columns, a folder holds the parts of a table.
  if (std::filesystem::is_directory(input)) name = data.columns.empty() ? "" : ".parquet";
  auto found = std::ranges::find_if(formats, [&](const auto& one) { return matches_any(std::get<0>(one), name); });
  // An export such as patients.dat is a table if its dataset's files are.
  if (found == formats.end() - 1 && known != nullptr && known->text == "csv") found = formats.begin();
  const auto& [patterns, format, key] = *found;
  Setting entry{.key = "input", .where = "--input"};
  entry.put("format", Setting::scalar(libsvm ? "libsvm" : format));
  Setting& split = entry.put("test", *key == 0 || libsvm ? Setting::scalar(input) : Setting());
  if (*key != 0 && !libsvm) split.put(key, Setting::scalar(input));
  const std::string own = entry.find("format")->text;

  for (const Setting& option : reading.items)
    // The input need not have the columns of ids and weights. A table in another format has the same marks and columns.
    if (!matches_any({"id", "weight"}, option.key) && known != nullptr &&
        (known->text == own || (is_table(entry) && matches_any({"na", "columns", "where"}, option.key))))
      entry.put(option.key, option);
  return entry;
}

}  // namespace muster::cli
