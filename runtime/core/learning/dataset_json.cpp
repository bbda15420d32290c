#include "core/learning/dataset_json.hpp"

#include <numeric>

#include <nlohmann/json.hpp>

#include <muster/dataset.hpp>

#include "core/base/file.hpp"

namespace muster {
namespace {

nlohmann::json typed_json(const Setting& setting) {
  if (setting.form == Setting::Form::null) return nullptr;
  if (!setting.path.empty()) return setting.path;
  if (setting.form == Setting::Form::scalar)
    return std::visit([](const auto& value) { return nlohmann::json(value); }, setting.value.value_or(setting.text));
  auto json = setting.form == Setting::Form::map ? nlohmann::json::object() : nlohmann::json::array();
  for (const Setting& item : setting.items)
    (json.is_object() ? json[item.key] : json.emplace_back()) = typed_json(item);
  return json;
}

nlohmann::json written(Dataset& dataset, const std::string& name, const DataSpec& data,
                       const std::filesystem::path& folder) {
  const Split& split = dataset.open(name, data);
  std::vector<std::int64_t> rows(split.size());
  std::iota(rows.begin(), rows.end(), 0);
  nlohmann::json files;
  for (const auto& [key, file] : split.write(rows, private_folder(folder) / name))
    (key.empty() ? files : files[key]) = file.string();
  return files;
}

}  // namespace

std::string entry_as_json(const ComponentEntry& dataset, const DataSpec& job, Catalog& catalog,
                          const std::filesystem::path& folder) {
  // It is built anew, since a dataset is opened in one way only, and the job's own way may not suit writing it.
  std::vector<std::shared_ptr<Component>> built;
  auto& own = static_cast<Dataset&>(*dataset.build(catalog, built));
  nlohmann::json entry = typed_json(*dataset.setting);
  const nlohmann::json holdout = entry.value("holdout", nlohmann::json());
  entry.erase("holdout");
  const auto form = own.written_form();
  const bool hidden = form && form->hides_files;
  const std::vector<std::string> splits = holdout.is_null() && !hidden ? std::vector<std::string>() : own.splits();
  const auto is_held_out = [&](const std::string& split) { return holdout.contains(split); };
  const bool holds_out = std::ranges::any_of(splits, is_held_out);
  const bool rewritten = hidden || (form && holds_out);
  if (rewritten) entry = typed_json(parse_yaml(form->entry, "a written dataset"));
  const DataSpec data{
      .use = DataSpec::Use::survey, .classes = job.classes, .categorical = job.categorical, .to_write = true};
  for (const std::string& split : splits)
    if (rewritten || is_held_out(split) || (split == "train" && holds_out))
      entry[split] = written(own, split, rewritten ? data : DataSpec{.use = data.use, .to_write = true}, folder);
  return entry.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace muster
