#include "core/job/component_entry.hpp"

#include <fmt/format.h>

namespace muster {
namespace {

/// Reads the keys that the runtime takes from an entry before its component does.
void read_scope(OptionReader& reader, ComponentEntry& entry) {
  if (entry.kind != ComponentKind::executor && entry.kind != ComponentKind::filter) return;
  using Names = std::vector<std::string>;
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
  OptionSource scope_source;
  OptionReader reader(setting, subject_of(entry), scope_source);
  read_scope(reader, entry);
  return entry;
}

std::string ComponentEntry::type() const {
  const Setting* type = setting->find(type_key(kind));
  return type != nullptr ? type->text : "";
}

std::shared_ptr<Component> ComponentEntry::build(Catalog& catalog,
                                                 std::vector<std::shared_ptr<Component>>& listeners) const {
  OptionSource source{.folder = folder, .confined = confined, .catalog = &catalog, .types = types};
  OptionReader reader(*setting, subject_of(*this), source);
  ComponentEntry scope{.kind = kind};
  read_scope(reader, scope);
  auto component = reader.construct(kind);
  listeners.insert(listeners.end(), source.built.begin(), source.built.end());
  return component;
}

std::vector<ComponentEntry> read_entries(OptionReader& parent, std::string_view name, ComponentKind kind,
                                         const OptionSource& source) {
  const bool named = kind == ComponentKind::dataset || kind == ComponentKind::shared;
  std::vector<ComponentEntry> entries;
  for (Setting* item : parent.take_items(name, named ? Setting::Form::map : Setting::Form::list))
    entries.push_back(ComponentEntry::of(kind, *item, source));
  return entries;
}

}  // namespace muster
