#include "core/plugins/catalog.hpp"

#include <dlfcn.h>
#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/log.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> libraries_in(const fs::path& folder) {
  std::vector<fs::path> files;
  if (!fs::is_directory(folder)) return files;
  for (const auto& entry : fs::directory_iterator(folder))
    if (entry.path().extension() == ".so" && !entry.path().filename().string().starts_with('.'))
      files.push_back(entry.path());
  std::ranges::sort(files);
  return files;
}

/// A plugin may be both installed on a machine and carried by a job.
bool same_contents(const fs::path& a, const fs::path& b) {
  return a == b || (fs::file_size(a) == fs::file_size(b) && file_bytes(a).text() == file_bytes(b).text());
}

std::string prefix_of(const std::string& name) { return name.substr(0, name.find('.')); }

}  // namespace

fs::path install_prefix() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&install_prefix), &library) == 0)
    throw Error("cannot tell where Muster is installed");
  return fs::canonical(library.dli_fname).parent_path().parent_path();
}

Catalog::Catalog() {
  const fs::path modules = install_prefix() / "lib" / "muster";
  for (const fs::path& file : libraries_in(modules / "on-demand")) on_demand_.emplace(file.stem(), file);
  load(modules);
}

void Catalog::load(const fs::path& path) {
  if (!fs::exists(path))
    throw InputError(fmt::format("cannot load plugins from {}: there is no such file or folder", path.string()));
  for (const fs::path& file : fs::is_directory(path) ? libraries_in(path) : std::vector{path}) load_library(file);
}

void Catalog::load_library(const fs::path& file) {
  if (std::ranges::any_of(loaded_, [&](const fs::path& other) { return same_contents(file, other); })) return;
  loaded_.insert(file);
  try {
    void* library = dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Error(dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it per thread
    const auto version = reinterpret_cast<int (*)()>(dlsym(library, "muster_api_version"));
    if (version != nullptr && version() != api_version)
      throw OutdatedPlugin(
          fmt::format("it was built for plugin API version {}, and this Muster has version {}; build it again",
                      version(), api_version));
    const auto add_types = reinterpret_cast<void (*)(Registry&)>(dlsym(library, "muster_register"));
    if (version == nullptr || add_types == nullptr)
      throw Error(fmt::format("it lacks the symbol {}, which MUSTER_PLUGIN defines",
                              version == nullptr ? "muster_api_version" : "muster_register"));
    loading_ = file;
    add_types(*this);
  } catch (const OutdatedPlugin& error) {
    throw OutdatedPlugin(fmt::format("cannot load the plugin {}: {}", file.string(), error.what()));
  } catch (...) {
    throw InputError(fmt::format("cannot load the plugin {}: {}", file.string(), current_error()));
  }
}

void Catalog::insert(ComponentType type) {
  if (const auto module = on_demand_.find(prefix_of(type.name));
      module != on_demand_.end() && module->second != loading_)
    throw Error(
        fmt::format("the name \"{}\" has the prefix of the built-in module {}", type.name, module->second.string()));
  const auto key = std::pair(type.kind, type.name);
  const auto [entry, added] = entries_.try_emplace(key, std::move(type), loading_);
  if (!added)
    throw Error(fmt::format("the {} \"{}\" is already registered by {}", to_string(key.first), key.second,
                            entry->second.origin.string()));
}

void Catalog::load_on_demand(const std::string& prefix) {
  if (const auto module = on_demand_.find(prefix); module != on_demand_.end()) load_library(module->second);
}

const ComponentType& Catalog::provider(const std::function<bool(const TypeTraits&)>& wanted,
                                       std::string_view needed_for) const {
  for (const auto& [key, entry] : entries_)
    if (wanted(entry.type.traits)) return entry.type;
  throw Error(fmt::format("this installation of Muster lacks the module for {}", needed_for));
}

const ComponentType* Catalog::find(ComponentKind kind, const std::string& name) {
  load_on_demand(prefix_of(name));
  return find_loaded(kind, name);
}

const ComponentType* Catalog::find_loaded(ComponentKind kind, const std::string& name) const {
  if (const auto entry = entries_.find({kind, name}); entry != entries_.end()) return &entry->second.type;
  if (kind == ComponentKind::shared)
    for (const auto& [key, entry] : entries_)
      if (key.second == name) return &entry.type;
  return nullptr;
}

bool Catalog::plausibly_elsewhere(ComponentKind kind, const std::string& name) {
  const std::string prefix = prefix_of(name);
  if (find(kind, name) != nullptr || prefix == name) return false;
  for (const auto& [module, file] : on_demand_)
    if (!nearest_spelling(prefix, {module}).empty()) return false;
  // A prefix that a plugin here uses belongs to that plugin.
  return std::ranges::none_of(entries_, [&](const auto& entry) { return prefix_of(entry.first.second) == prefix; });
}

std::set<ReleaseKind> Catalog::usual_releases(const std::string& pattern) {
  // The tasks of a module begin as its name does, or with a part of that name.
  if (const std::string prefix = pattern.substr(0, pattern.find_first_of(".*?[")); prefix.size() > 3)
    for (const auto& [name, file] : on_demand_)
      if (name.starts_with(prefix)) load_library(file);
  std::set<ReleaseKind> kinds;
  for (const auto& [key, entry] : entries_)
    for (const auto& [task, kind] : entry.type.traits.usual_tasks)
      if (matches_any({pattern}, task)) kinds.insert(kind);
  return kinds;
}

std::vector<const ComponentType*> Catalog::all() {
  for (const auto& [prefix, file] : on_demand_) load_library(file);
  std::vector<const ComponentType*> types;
  types.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) types.push_back(&entry.type);
  return types;
}

std::vector<std::string> Catalog::names(ComponentKind kind) {
  std::vector<std::string> names;
  for (const ComponentType* type : all())
    if (type->kind == kind || kind == ComponentKind::shared) names.push_back(type->name);
  return names;
}

}  // namespace muster
