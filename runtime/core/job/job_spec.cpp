#include "core/job/job_spec.hpp"

#include <array>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {
namespace {

using Names = std::vector<std::string>;

SideSpec read_side(OptionReader& side, const char* actors, ComponentKind kind, const char* help) {
  using enum ComponentKind;
  return {.actors = read_entries(side, actors, kind, help),
          .data_filters = read_entries(side, "task_data_filters", filter, "change each task's data, in this order"),
          .result_filters = read_entries(side, "task_result_filters", filter, "change each result, in this order"),
          .handlers = read_entries(side, "handlers", handler, "listen to the job's events"),
          .shared = read_entries(side, "components", shared, "objects that other components share, by their ids")};
}

SiteNeeds read_needs(Options& options) {
  const auto min = options.optional<std::size_t>("min", "how many sites the job waits for", at_least(1));
  SiteNeeds needs{
      .min = min.value_or(1),
      .required = options.get<Names>("required", {}, "the sites that the job waits for, by name"),
      .only = options.get<Names>("only", {}, "the only sites that may take part, as names or globs; by default, all"),
      .external =
          options
              .optional<Names>("external", "sites that only score the model and never train it; the job waits for them")
              .value_or(Names()),
      .wants_all = !min};
  for (const std::string& site : needs.external) {
    if (is_glob(site) || !needs.allows(site))
      options.reject("external",
                     fmt::format("\"external\" takes the whole names of sites that \"only\" allows, and not {}", site));
    if (std::ranges::count(needs.external, site) > 1)
      options.reject("external", fmt::format("\"external\" lists {} twice", site));
    if (std::ranges::count(needs.required, site) == 0) needs.required.push_back(site);
  }
  for (const std::string& site : needs.required)
    if (!needs.allows(site))
      options.reject("required", fmt::format("{} is required, but \"only\" leaves it out", site));
  const bool has_glob = std::ranges::any_of(needs.only, is_glob);
  if (!needs.only.empty() && !has_glob && needs.only.size() < needs.min)
    options.reject("min", fmt::format("the job needs {} sites, but \"only\" lists {}", needs.min, needs.only.size()));
  return needs;
}

/// An executor's `problem` decides how labels are read for evaluation and prediction too, so `data` gets it.
void share_problem(Setting& root, const std::vector<ComponentEntry>& executors) {
  for (const ComponentEntry& executor : executors) {
    const Setting* problem = executor.setting->find("problem");
    if (problem == nullptr ||
        !matches_any({"classification", "regression", "segmentation", "multilabel"}, problem->text))
      continue;
    Setting& data = root.find("data") != nullptr ? *root.find("data") : root.put("data", {.where = problem->where});
    if (data.form != Setting::Form::map && data.form != Setting::Form::null) return;
    const Setting* shared = data.find("problem");
    if (shared != nullptr && shared->text != "auto" && shared->text != problem->text)
      throw InputError(fmt::format("{}: the problem is {} here, but {} at {}", problem->where, problem->text,
                                   shared->text, shared->where));
    data.put("problem", *problem);
  }
}

void read_plugins(JobSpec& job, OptionReader& reader) {
  if (reader.take("plugins") == nullptr && reader.source().describing == nullptr) return;
  if (!reader.is_mapping("plugins"))
    reader.reject(
        "plugins",
        R"(a job's "plugins" has names and versions, as in {acme: ">=1.2"}; its own files go into its folder plugins/)");
  Options& listed = reader.section("plugins", "the installed plugins that the job needs");
  for (const std::string& name : listed.keys()) {
    const auto text = listed.required<std::string>(name, R"(the versions of that plugin, as in ">=1.2")");
    try {
      job.plugins.emplace(name, VersionRange(text));
    } catch (const InputError& error) {
      listed.reject(name, fmt::format("\"{}\" under plugins {}", name, error.what()));
    }
  }
}

std::optional<EarlierWeights> read_earlier_weights(Setting& model) {
  if (!starts_from_job(model)) return std::nullopt;
  if (model.find("type")->text == "weights")
    throw InputError(model.where +
                     ": \"weights\" says where a model starts, so give it the \"type\" or the \"file\" that it had in "
                     "the earlier job too");
  OptionSource source;
  OptionReader reader(*model.find("weights"), "weights", source);
  EarlierWeights weights = EarlierWeights::read(reader);
  reader.finish();
  return weights;
}

void read_terms(JobSpec& job, Options& reader) {
  if (Options* compression = reader.optional_section("compression", "makes tensors smaller on their way")) {
    if (Options* entry = compression->optional_section("task_data", "on the way to the sites"))
      job.terms.task_data = Compression::read(*entry, false);
    if (Options* entry = compression->optional_section("results", "on the way to the server"))
      job.terms.results = Compression::read(*entry, true);
  }
  for (const ComponentEntry& entry : job.server.actors) {
    OptionSource source;
    OptionReader controller(*entry.setting, entry.type(), source);
    job.terms.controllers.push_back({entry.type(), SecureAggregation::read(controller)});
    const Setting* quorum = entry.setting->find("quorum");
    if (entry.setting->find("cohort") != nullptr || (quorum != nullptr && quorum->text != "all"))
      job.sites.wants_all = false;
  }
}

void read_job(JobSpec& job, OptionReader& reader) {
  job.name = reader.required<std::string>("name", "what the job is called");
  job.seed = reader.get<std::int64_t>("seed", 0, "decides all randomness but privacy noise and keys");
  job.sites = read_needs(reader.section("sites", "the sites that the job needs"));
  if (Setting* model = reader.take("model")) {
    // An entry may leave its type out if its first key is that type's name, as in {file: start.safetensors}.
    if (model->form == Setting::Form::map && !model->items.empty() && model->find("type") == nullptr) {
      for (int moved = 0; moved < 2 && matches_any({"buffers", "frozen"}, model->items.front().key); ++moved)
        model->items.splice(model->items.end(), model->items, model->items.begin());
      model->put("type", Setting::scalar(model->items.front().key)).where = model->where;
    }
    job.model = ComponentEntry::of(ComponentKind::model, *model, reader.source());
    job.earlier_weights = read_earlier_weights(*model);
  }
  describe_entry(reader, "model", ComponentKind::model, "the first model: a type with its options, or {file: PATH}");
  read_plugins(job, reader);
  OptionReader& server = reader.section("server", "what the server runs");
  job.server = read_side(server, "controllers", ComponentKind::controller,
                         "lead the rounds, one after another, each from the last one's model");
  job.site = read_side(reader.section("site", "what each site runs"), "executors", ComponentKind::executor,
                       "run the tasks; a task goes to the first entry whose tasks and sites match");
  // A server that filters what sites see of the model does not mean them to have all of it.
  job.share_result =
      reader.get("share_result", job.server.data_filters.empty(),
                 "gives sites the final and best models; false by default where the server has task_data_filters");
  reader.optional<Names>("include", "more files for the job to carry to the sites, as paths or globs");
  share_problem(*job.root, job.site.actors);
  if (Options* data = reader.optional_section("data", "the classes, columns and preprocessing that all sites use"))
    job.data = DataSpec::read(*data);
  read_terms(job, reader);
  reader.finish();
  if (job.server.actors.empty())
    server.reject("controllers", "a job needs at least one entry under server.controllers");
  if (job.name.empty() || job.name.size() > 200) reader.reject("name", "a job's name must have 1 to 200 bytes");
}

}  // namespace

SiteNeeds SiteNeeds::at_start(const std::map<std::string, std::string>& refused) const {
  SiteNeeds needs = *this;
  for (const std::string& site : only)
    if (wants_all && !is_glob(site) && !refused.contains(site) && std::ranges::count(required, site) == 0)
      needs.required.push_back(site);
  return needs;
}

bool SiteNeeds::allows(const std::string& site) const { return only.empty() || matches_any(only, site); }

std::string SiteNeeds::shortfall(const std::vector<std::string>& present) const {
  Names absent;
  for (const std::string& site : required)
    if (!std::ranges::binary_search(present, site)) absent.push_back(site);
  if (!absent.empty()) return list_names(absent);
  if (present.size() >= min) return "";
  const std::size_t lacking = min - present.size();
  for (const std::string& site : only)
    if (std::ranges::none_of(present, [&](const std::string& name) { return matches_any({site}, name); }))
      absent.push_back(site);
  return fmt::format("{}{} (needs {}, has {})", plural(lacking, "more site"),
                     absent.empty() ? "" : " of " + list_names(absent), min,
                     present.empty() ? "none" : list_names(present));
}

std::string SiteNeeds::never_seen(const std::vector<std::string>& known) const {
  for (const Names* names : {&required, &only}) {
    for (const std::string& name : *names) {
      if (is_glob(name) || std::ranges::count(known, name) > 0) continue;
      Names unnamed = known;
      std::erase_if(unnamed, [&](const std::string& other) { return std::ranges::count(*names, other) > 0; });
      const std::string near = nearest_spelling(name, unnamed);
      return fmt::format("; \"{}\" has never been seen{}", name,
                         near.empty() ? "" : fmt::format("; did you mean \"{}\"?", near));
    }
  }
  return "";
}

const ComponentEntry* JobSpec::executor_of(const std::string& task, const std::string& at) const {
  const auto executor = std::ranges::find_if(
      site.actors, [&](const ComponentEntry& entry) { return entry.takes(task) && matches_any(entry.sites, at); });
  return executor == site.actors.end() ? nullptr : &*executor;
}

std::string JobSpec::dataset_of(const std::string& task, const std::string& at) const {
  const ComponentEntry* executor = executor_of(task, at);
  return executor != nullptr ? executor->dataset() : "";
}

std::set<std::string> JobSpec::datasets_at(const std::string& at) const {
  std::set<std::string> names;
  for (const ComponentEntry& executor : site.actors)
    if (!executor.dataset().empty() && matches_any(executor.sites, at)) names.insert(executor.dataset());
  return names;
}

JobSpec load_job(const std::filesystem::path& folder, const std::vector<std::string>& overrides,
                 const std::string& shown_as) {
  return parse_job(read_text(folder / "job.yml"), folder, overrides, shown_as);
}

JobSpec parse_job(const std::string& text, const std::filesystem::path& folder,
                  const std::vector<std::string>& overrides, const std::string& shown_as) {
  JobSpec job{.folder = folder, .root = std::make_shared<Setting>(parse_yaml(text, shown_as))};
  for (const std::string& assignment : overrides) apply_override(*job.root, assignment);

  OptionSource source{.folder = folder, .confined = true};
  OptionReader reader(*job.root, "a job", source);
  read_job(job, reader);
  return job;
}

void declare_job(OptionReader& reader) {
  JobSpec job{.root = std::make_shared<Setting>()};
  read_job(job, reader);
}

}  // namespace muster
