#include "predict/trained_model.hpp"

#include <nlohmann/json.hpp>

#include <muster/safetensors.hpp>
#include <muster/samples.hpp>
#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/job/job_spec.hpp"
#include "core/plugins/catalog.hpp"
#include "site/agent/site_result.hpp"

namespace muster::cli {
namespace {

/// In order of name. None if there is no such folder.
std::vector<std::string> paths_in(const std::filesystem::path& folder, const std::string& pattern) {
  std::vector<std::string> paths;
  std::error_code absent;
  for (const auto& entry : std::filesystem::directory_iterator(folder, absent))
    if (matches_any({pattern}, entry.path().filename())) paths.push_back(entry.path());
  std::ranges::sort(paths);
  return paths;
}

/// A job with no model of its own may have fitted one in an analysis, which has its own folder.
std::filesystem::path folder_of_model(const std::filesystem::path& result) {
  std::vector<std::string> fitted = paths_in(result / "analyses", "*");
  std::erase_if(fitted, [](const std::filesystem::path& folder) { return !exists(folder / "inference.json"); });
  if (exists(result / "inference.json") || fitted.empty()) return result;
  if (fitted.size() > 1)
    throw InputError(
        fmt::format("{} has several models; give the folder of one: {}", result.string(), list_names(fitted)));
  return fitted.front();
}

}  // namespace

TrainedModel::TrainedModel(const std::filesystem::path& result)
    : folder_(folder_of_model(result)), of_server_(exists(folder_ / "summary.json")) {
  const std::filesystem::path& folder = folder_;
  const std::filesystem::path file = folder / "inference.json";
  if (!exists(file))
    throw InputError(fmt::format(
        "{} has no inference.json; predicting takes the result folder of a job whose model has a type, "
        "such as torch.mlp, or of a regression that has converged with no separation, and is no Cox model{}",
        folder.string(),
        exists(folder / "model.safetensors")
            ? fmt::format(". Load {} with the code that trained it", (folder / "model.safetensors").string())
            : ""));
  if (of_server_) {
    const auto summary = nlohmann::json::parse(read_text(folder_ / "summary.json", -1));
    untrained_ = summary.value("rounds", 0) == 0;
    number_marks_ = summary.value("number_marks", false);
  }
  root_ = load_yaml(file);
  OptionSource source{.folder = folder, .confined = true};
  OptionReader reader(root_, "inference.json", source);
  require_known_format(file, reader.required<int>("format", "its version"), inference_format);
  data_ = DataSpec::read(reader.section("data", ""));
  data_.use = reader.get("by_columns", false, "") ? DataSpec::Use::columns : DataSpec::Use::prediction;
  if (const auto summary = folder / "../../summary.json"; data_.use == DataSpec::Use::columns && exists(summary))
    number_marks_ = nlohmann::json::parse(read_text(summary, -1)).value("number_marks", false);
  // With no statistics at all, as for trees, a missing number stays missing.
  Options* pooled = reader.optional_section("statistics", "");
  for (const std::string& column : data_.numeric_columns())
    for (const std::string& key : {mean_key(column), deviation_key(column)})
      if (const auto value = pooled != nullptr ? pooled->optional<double>(key, "") : NAN) statistics_[key] = *value;
  if (pooled != nullptr && pooled->get(absent_key, false, "")) statistics_[absent_key] = true;
  if (Options* best = reader.optional_section("best_iterations", ""))
    for (auto& by_split = best_iterations_.emplace(); const std::string& split : best->keys())
      by_split[split] = best->required<int>(split, "", at_least(0));
  use_best_ = reader.optional<std::string>("use_best", "").value_or("");
  local_layers_ = reader.get("local_layers", false, "");
  if (Options* entry = reader.optional_section("compression", "")) compression_ = Compression::read(*entry, false);
  if (reader.take("model") == nullptr) reader.reject("model", "it names no model");
  entry_ = ComponentEntry::of(ComponentKind::model, *root_.find("model"), source);
}

Setting TrainedModel::reading() const {
  const std::filesystem::path file = folder_ / reading_file;
  if (!exists(file)) return {};
  Setting root = load_yaml(file);
  OptionSource source;
  OptionReader reader(root, reading_file, source);
  require_known_format(file, reader.required<int>("format", "its version"), reading_format);
  const Setting* entry = reader.take("dataset");
  return entry != nullptr ? *entry : Setting();
}

std::vector<std::string> TrainedModel::best_splits() const {
  std::vector<std::string> splits;
  for (const auto& [split, iteration] : best_iterations_.value_or(std::map<std::string, std::int64_t>()))
    splits.push_back(split);
  for (const std::filesystem::path file : paths_in(folder_ / "best", "*.safetensors")) splits.push_back(file.stem());
  return splits;
}

bool TrainedModel::has_local_layers(Catalog& catalog) const {
  if (local_layers_ || !exists(folder_ / "job.yml")) return local_layers_;
  // Release 1 did not note them, but its job's filters show them.
  const JobSpec job = load_job(folder_, {});
  return std::ranges::any_of(job.site.result_filters, [&](const ComponentEntry& filter) {
    const ComponentType* type = catalog.find_loaded(filter.kind, filter.type());
    return type != nullptr && type->traits.keeps_local_layers;
  });
}

std::filesystem::path TrainedModel::file_for(const std::string& split, Catalog& catalog) const {
  if (of_server_ && has_local_layers(catalog)) {
    const std::vector<std::string> kept = paths_in(folder_ / "sites", "*");
    throw InputError(
        fmt::format("each site scored this model with local layers of its own, which {} lacks; predict with a site's "
                    "result folder instead: {}",
                    folder_.string(), kept.empty() ? "results/ID in that site's workspace" : list_names(kept)));
  }
  const std::vector<std::string> personal =
      paths_in(split.empty() ? folder_ / "personal" : folder_ / "best" / split, "*.safetensors");
  if (personal.empty())
    return split.empty() ? folder_ / "model.safetensors" : folder_ / "best" / (split + ".safetensors");
  if (personal.size() == 1) return personal.front();
  throw InputError(fmt::format(
      "the models that were scored are the participants' own, and not their mean; choose one with --model: {}",
      list_names(personal)));
}

TrainedModel::Weights TrainedModel::load(const ModelChoice& choice, Catalog& catalog) const {
  if (data_.use == DataSpec::Use::columns) {
    if (!choice.file.empty() || !choice.best.empty())
      throw InputError("a regression has one model, so it takes neither --model nor --best");
    return {.description = "the model in " + folder_.string()};
  }
  if (best_iterations_ && !choice.file.empty())
    throw InputError("--model takes tensors, and this job has made trees; use --best or --last");
  if (untrained_ && choice.file.empty())
    throw InputError(
        fmt::format("the job of {} has completed no round, so its model is untrained; summary.json there says why",
                    folder_.string()));
  const std::string split = choice.best.empty() && !choice.last ? use_best_ : choice.best;
  if (const auto splits = best_splits(); !split.empty() && std::ranges::count(splits, split) == 0)
    throw InputError(fmt::format("{} has no best model for \"{}\"{}", folder_.string(), split, suggest(split, splits)));
  Weights weights{.description = split.empty() ? "the last model" : "the best model by " + split};
  if (best_iterations_) {
    if (!split.empty()) weights.payload.meta["iterations"] = best_iterations_->at(split) + 1;
    return weights;
  }
  weights.file = choice.file.empty()   ? file_for(split, catalog)
                 : exists(choice.file) ? choice.file
                                       : folder_ / choice.file;
  weights.description =
      choice.file.empty() ? fmt::format("{} ({})", weights.description, weights.file.string()) : weights.file.string();
  weights.payload.tensors = load_safetensors(weights.file);
  if (compression_) {
    // The sites scored the model as they decoded it.
    PackedList packed;
    const std::vector<Tensor> sent = compress(weights.payload.tensors, *compression_, 0, packed);
    weights.payload.tensors = expand(sent, packed);
  }
  return weights;
}

}  // namespace muster::cli
