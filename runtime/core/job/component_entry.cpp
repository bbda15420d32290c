#include "core/job/component_entry.hpp"

#include <fmt/format.h>

#include <muster/controller.hpp>
#include <muster/holdout.hpp>
#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {
namespace {

/// Reads the keys that the runtime takes from an entry before its component does.
void read_scope(OptionReader& reader, ComponentEntry& entry) {
  // Any controller can say `secure_aggregation: false`, also one that could not mask.
  if (entry.kind == ComponentKind::controller && !reader.is_mapping("secure_aggregation"))
    SecureAggregation::read(reader);
  if (entry.kind == ComponentKind::model && starts_from_job(*entry.setting)) reader.withhold("weights");
  using Names = std::vector<std::string>;
  if (entry.kind == ComponentKind::model) {
    entry.buffers =
        reader.optional<Names>("buffers", "the tensors that are running statistics and not weights, as names or globs")
            .value_or(Names());
    const char* help = "layers or tensors that no site changes or sends, as names or globs";
    for (const std::string& glob : reader.optional<Names>("frozen", help).value_or(Names()))
      entry.frozen.insert(entry.frozen.end(), {glob, glob + ".*"});
  }
  if (entry.kind != ComponentKind::executor && entry.kind != ComponentKind::filter) return;
  const char* help = "the tasks that it takes, as names or globs";
  entry.tasks = entry.kind == ComponentKind::executor ? reader.required<Names>("tasks", help)
                                                      : reader.get<Names>("tasks", {"*"}, help);
  entry.sites = reader.get<Names>("sites", {"*"}, "the sites that it applies to, as names or globs");
}

std::string subject_of(const ComponentEntry& entry) {
  return entry.kind == ComponentKind::dataset ? fmt::format("the dataset \"{}\"", entry.id())
                                              : fmt::format("the {}", to_string(entry.kind));
}

}  // namespace

ComponentEntry ComponentEntry::of(ComponentKind kind, Setting& setting, const OptionSource& source) {
  ComponentEntry entry{.kind = kind, .setting = &setting, .folder = source.folder, .confined = source.confined};
  if (kind == ComponentKind::filter) entry.digest = sha256(canonical(setting));
  OptionSource scope_source;
  OptionReader reader(setting, subject_of(entry), scope_source);
  read_scope(reader, entry);
  return entry;
}

std::string ComponentEntry::type() const {
  const Setting* type = setting->find(type_key(kind));
  return type != nullptr ? type->text : "";
}

std::shared_ptr<Component> ComponentEntry::build(Catalog& catalog, std::vector<std::shared_ptr<Component>>& listeners,
                                                 OptionTraits* declared) const {
  OptionSource source{
      .folder = folder, .confined = confined, .at_site = at_site, .catalog = &catalog, .types = types, .runs = runs};
  OptionReader reader(*setting, subject_of(*this), source);
  ComponentEntry scope{.kind = kind, .setting = setting};
  read_scope(reader, scope);
  auto component = reader.construct(kind);
  listeners.insert(listeners.end(), source.built.begin(), source.built.end());
  if (declared != nullptr) *declared = std::move(source.declared);
  return component;
}

std::shared_ptr<Component> ComponentEntry::try_build(Catalog& catalog, OptionTraits* declared) const {
  // Looking for a type that is not here would load every module, to suggest another spelling.
  if (catalog.find(kind, type()) == nullptr) return nullptr;
  Setting copy = *setting;
  ComponentEntry entry = *this;
  entry.setting = &copy;
  try {
    std::vector<std::shared_ptr<Component>> nested;
    return entry.build(catalog, nested, declared);
  } catch (const InputError&) {
    return nullptr;
  }
}

Setting ComponentEntry::filled(Catalog& catalog, OptionTraits* declared) const {
  Setting copy = *setting;
  ComponentEntry entry = *this;
  entry.setting = &copy;
  std::vector<std::shared_ptr<Component>> nested;
  if (try_build(catalog)) entry.build(catalog, nested, declared);
  return copy;
}

std::string ComponentEntry::recipe(Catalog& catalog) const {
  OptionTraits declared;
  const Setting whole = filled(catalog, &declared);
  declared.harmless.insert({"sites", "dataset"});
  if (kind == ComponentKind::executor) declared.harmless.insert("tasks");
  return canonical(whole, declared.harmless);
}

bool ComponentEntry::takes(const std::string& task) const {
  return matches_any(tasks, task) && !matches_any(except, task);
}

std::string ComponentEntry::dataset() const {
  const Setting* named = setting->find("dataset");
  return named != nullptr ? named->text : "";
}

EarlierWeights EarlierWeights::read(Options& weights) {
  return {weights.required<std::string>("from_job", "the id of the job whose model it starts from"),
          weights.optional<std::string>("best", "a split, for its best model rather than the last").value_or("")};
}

bool starts_from_job(const Setting& model) {
  const Setting* weights = model.find("weights");
  return weights != nullptr && std::ranges::any_of(weights->items, [](const Setting& item) {
           return item.key == "from_job" || !nearest_spelling(item.key, {"from_job"}).empty();
         });
}

std::vector<ComponentEntry> read_entries(OptionReader& parent, std::string_view name, ComponentKind kind,
                                         std::string_view help) {
  const bool named = kind == ComponentKind::dataset || kind == ComponentKind::shared;
  std::vector<ComponentEntry> entries;
  for (Setting* item : parent.take_items(name, named ? Setting::Form::map : Setting::Form::list, help))
    entries.push_back(ComponentEntry::of(kind, *item, parent.source()));
  describe_entry(parent, fmt::format("{}.{}", name, named ? "NAME" : "N"), kind, "a type, with that type's options");
  return entries;
}

void describe_entry(OptionReader& parent, const std::string& path, ComponentKind kind, std::string_view help) {
  OptionReader* reader = parent.describe_entry(path, kind, help);
  if (reader == nullptr) return;
  Setting nothing;
  ComponentEntry entry{.kind = kind, .setting = &nothing};
  read_scope(*reader, entry);
  if (kind == ComponentKind::dataset) Holdout::read(*reader);
  if (kind == ComponentKind::model)
    EarlierWeights::read(reader->section("weights", "starts from the model of an earlier job"));
}

}  // namespace muster
