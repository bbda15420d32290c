#include "site/worker/dataset_watch.hpp"

#include <nlohmann/json.hpp>

#include <muster/samples.hpp>
#include <muster/scoring.hpp>
#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/formats.hpp"
#include "core/plugins/catalog.hpp"
#include "site/agent/workspace.hpp"

namespace muster {
namespace {

constexpr int splits_format = 1;

/// The values of a dataset's entry that lie below `key`, by the rest of their dotted keys.
Metadata below(const Metadata& entry, const std::string& key) {
  Metadata values;
  for (const auto& [name, value] : entry)
    if (name == key || name.starts_with(key + ".")) values[name.substr(key.size())] = value;
  return values;
}

/// Empty if all of the entry's files are there.
std::string missing_file(const Setting& setting) {
  std::string missing = setting.path.empty() || std::filesystem::exists(setting.path) ? "" : setting.path;
  for (const Setting& item : setting.items)
    if (missing.empty()) missing = missing_file(item);
  return missing;
}

bool has_number_marks(const Metadata& entry) {
  return std::ranges::any_of(entry, [](const auto& mark) {
    return matches_any({"na", "na.*", "columns.*.na", "columns.*.na.*"}, mark.first) &&
           to_string(mark.second).find_first_of("0123456789") != std::string::npos;
  });
}

}  // namespace

void require_datasets(const JobSpec& job, const std::string& site, const SiteConfig& config, Catalog& catalog,
                      const Log& log) {
  for (const JobTerms::ControllerTerms& controller : job.terms.controllers) {
    for (const auto& [task, asked] : controller.tasks) {
      const ComponentEntry* executor = job.executor_of(task, site);
      const std::string name = executor != nullptr ? executor->dataset() : "";
      if (name.empty()) continue;
      const auto entry = std::ranges::find(config.own.datasets, name, &ComponentEntry::id);
      if (entry == config.own.datasets.end()) {
        std::vector<std::string> names;
        for (const ComponentEntry& own : config.own.datasets)
          if (config.policy.allows_dataset(own.id())) names.push_back(own.id());
        throw PolicyRefusal(config.policy.shared(
            fmt::format("there is no dataset in site.yml named \"{}\"{}", name, suggest(name, names))));
      }
      const Setting filled = entry->filled(catalog);
      for (const std::string& split : asked.splits) {
        const std::string missing = filled.find(split) != nullptr ? missing_file(*filled.find(split)) : "";
        if (missing.empty()) continue;
        log.error("{}: No such file", missing);
        throw PolicyRefusal(config.policy.shared(
            fmt::format("a file of the split \"{}\" of its dataset \"{}\" is not there; the site's own log says which",
                        split, name)));
      }
    }
  }
}

bool is_external(const JobSpec& job, const std::string& site, const SiteConfig& config, Catalog& catalog) {
  if (std::ranges::count(job.sites.external, site) > 0) return true;
  const auto lacks_train = [&](const ComponentEntry& entry) {
    if (entry.setting->find("train") != nullptr) return false;
    const auto dataset = std::static_pointer_cast<Dataset>(entry.try_build(catalog));
    std::vector<std::string> splits = dataset ? dataset->splits() : std::vector<std::string>();
    // A script's files can have any keys.
    if (splits.empty()) std::ranges::transform(entry.setting->items, std::back_inserter(splits), &Setting::key);
    std::erase(splits, "format");
    return !splits.empty() &&
           std::ranges::all_of(splits, [](const std::string& split) { return split == "test" || split == "val"; });
  };
  for (const JobTerms::ControllerTerms& controller : job.terms.controllers) {
    for (const auto& [task, asked] : controller.tasks) {
      if (!is_for_training(task, asked)) continue;
      const auto entry = std::ranges::find(config.own.datasets, job.dataset_of(task, site), &ComponentEntry::id);
      try {
        if (entry != config.own.datasets.end() && lacks_train(*entry)) return true;
      } catch (const DataError&) {  // NOLINT(bugprone-empty-catch): the task that reads the dataset says what is wrong
      }
    }
  }
  return false;
}

void try_subgroups(const JobSpec& job, const std::string& site, Catalog& catalog, Context& context) {
  for (const JobTerms::ControllerTerms& controller : job.terms.controllers) {
    const auto* scorer = dynamic_cast<const ScoresModels*>(controller.built.get());
    if (scorer == nullptr || scorer->scoring().columns().empty()) continue;
    for (const auto& [task, asked] : controller.tasks) {
      const ComponentEntry* executor = job.executor_of(task, site);
      const ComponentType* type = executor != nullptr ? catalog.find_loaded(executor->kind, executor->type()) : nullptr;
      if (type == nullptr || type->traits.reads_own_files || executor->dataset().empty() ||
          is_for_training(task, asked))
        continue;
      for (const std::string& split : context.dataset(executor->dataset()).splits())
        if (asked.splits.empty() ? split != "train" : std::ranges::count(asked.splits, split) > 0)
          for (const Subgroups& by : scorer->scoring().subgroups(job.data))
            categories_in(context, executor->dataset(), split)(by);
    }
  }
}

DatasetWatch::DatasetWatch(const ReleaseSetup& setup, const ComponentHost& host, const std::string& job,
                           std::string site, bool simulated)
    : spec_(*setup.job),
      host_(host),
      jobs_(setup.workspace / "jobs"),
      line_(setup.earlier_jobs),
      site_(std::move(site)),
      simulated_(simulated) {
  line_.insert(line_.begin(), job);
  if (!simulated_) load();
}

void DatasetWatch::load() {
  const auto found = std::ranges::find_if(line_, [this](const std::string& job) { return exists(file_of(job)); });
  if (found == line_.end()) return;
  const auto stored = nlohmann::json::parse(read_text(file_of(*found)));
  require_known_format(file_of(*found), stored.value("format", 0), splits_format);
  stored.at("digests").get_to(digests_);
  stored.at("changes").get_to(news_.changed_splits);
}

void DatasetWatch::refuse_if_upgrade_changes(const std::string& dataset, const Metadata& entry, bool in_batches) const {
  const auto marked = [this](const std::string& job) { return exists(jobs_ / job / earlier_release_mark); };
  if ((entry.contains("holdout.val") || entry.contains("holdout.test")) && std::ranges::any_of(line_, marked))
    throw ChangedByUpgrade(
        fmt::format("its dataset \"{}\" has a holdout, which now takes other rows than when this model's training "
                    "began, so rows that "
                    "it has trained on would be scored. Start afresh, with `muster job clone` and no --from-round",
                    dataset));
  if (entry.contains("weight") && in_batches && marked(line_.front()))
    throw ChangedByUpgrade(
        fmt::format("its dataset \"{}\" has weights, which now also weigh the site in the average, so later rounds "
                    "would differ from "
                    "earlier ones. A clone goes on in the new way",
                    dataset));
}

void DatasetWatch::check(TaskContext& context) {
  if (checked_) return;
  // A job that has digests has passed this test before, and one at its first round has nothing to go on from.
  const bool may_predate =
      !simulated_ && digests_.empty() && (context.task().round > 1 || context.task().controller > 0);
  for (const JobTerms::ControllerTerms& controller : spec_.terms.controllers) {
    for (const auto& [task, asked] : controller.tasks) {
      const ComponentEntry* executor = spec_.executor_of(task, site_);
      const ComponentType* type =
          executor != nullptr ? host_.catalog().find_loaded(executor->kind, executor->type()) : nullptr;
      if (type == nullptr || executor->dataset().empty()) continue;
      const std::string name = executor->dataset();
      const Metadata entry = context.dataset_entry(name);
      const std::vector<std::string> splits = context.dataset(name).splits();
      if (type->traits.reads_own_files) continue;
      news_.number_marks = news_.number_marks || has_number_marks(entry);
      for (const std::string& split : asked.splits)
        if (const Metadata files = below(entry, split);
            split != "train" && !files.empty() && files == below(entry, "train"))
          news_.trained_split = split;
      if (may_predate) refuse_if_upgrade_changes(name, entry, type->traits.works_in_batches);
      for (const std::string& split : asked.splits)
        if (type->traits.works_in_batches && std::ranges::count(splits, split) > 0)
          open_split(context, name, split, context.job().data);
    }
  }
  try_subgroups(spec_, site_, host_.catalog(), context);
  checked_ = true;
}

DataNews DatasetWatch::news(TaskContext& context) {
  if (simulated_) return news_;
  bool differs = false;
  for (const std::string& name : host_.datasets_built()) {
    for (const auto& [split, digest] : context.dataset(name).digests()) {
      const std::string before = std::exchange(digests_[name][split], digest);
      if (!before.empty() && before != digest) ++news_.changed_splits[split];
      differs = differs || before != digest;
    }
  }
  if (differs)
    write_file(
        file_of(line_.front()),
        nlohmann::json{{"format", splits_format}, {"digests", digests_}, {"changes", news_.changed_splits}}.dump(1),
        0600);
  return news_;
}

}  // namespace muster
