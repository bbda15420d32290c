#include "core/plugins/catalog.hpp"

#include <cstring>
#include <fstream>

#include <dlfcn.h>
#include <elf.h>
#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/log.hpp"
#include "core/plugins/crash_report.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

void* open_library(const fs::path& file) { return dlopen(fs::absolute(file).c_str(), RTLD_NOW | RTLD_LOCAL); }

/// A copy cannot be loaded from a disk that is mounted with `noexec`, or if it looks for other libraries beside itself.
/// The installed file then stands in, for as long as it is the same build.
void* open_plugin(const PluginFile& plugin) {
  if (void* library = open_library(plugin.path)) return library;
  const bool same =
      !plugin.installed.empty() && PluginFile::read(plugin.installed).build.sha256() == plugin.build.sha256();
  return open_library(same ? plugin.installed : plugin.path);
}

/// The loader maps a library, and dies of SIGBUS where the file ends too soon. Its table of sections comes last.
void require_whole(const fs::path& file) {
  Elf64_Ehdr header{};
  if (!std::ifstream(file, std::ios::binary).read(reinterpret_cast<char*>(&header), sizeof header) ||
      std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64)
    return;
  if (file_size(file) < header.e_shoff + std::size_t{header.e_shnum} * header.e_shentsize)
    throw Error("the file is cut short; if it was being copied, try again");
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
  if (fs::exists(modules / "on-demand"))
    for (const fs::path& file : libraries_at(modules / "on-demand")) on_demand_.emplace(file.stem(), file);
  for (const fs::path& file : libraries_at(modules)) load_module(file);
}

void Catalog::load(const fs::path& path) {
  for (const PluginFile& plugin : plugins_at({path})) load(plugin);
}

void Catalog::load(const PluginFile& plugin) {
  // A plugin may be listed twice, or be both installed on a machine and carried by a job.
  if (std::ranges::any_of(plugins_,
                          [&](const PluginFile& other) { return other.build.sha256() == plugin.build.sha256(); }))
    return;
  loading_plugin_ = plugins_.size();
  plugins_.push_back(plugin);
  try {
    const auto open = [&] {
      require_whole(plugin.path);
      return open_plugin(plugin);
    };
    note_loaded_plugin(load_library(open, plugin.shown()), plugin.build);
  } catch (OutdatedPlugin& error) {
    error.carried = plugin.build.carried();
    throw;
  }
}

void Catalog::load_module(const fs::path& file) {
  loading_plugin_.reset();
  if (loaded_.insert(file).second) load_library([&] { return open_library(file); }, file);
}

const PluginFile* Catalog::plugin_of(const std::string& type) const {
  for (const auto& [key, entry] : entries_)
    if (key.second == type && entry.plugin) return &plugins_[*entry.plugin];
  return nullptr;
}

std::set<std::string> Catalog::types_of_plugins() const {
  std::set<std::string> names;
  for (const auto& [key, entry] : entries_)
    if (entry.plugin) names.insert(key.second);
  return names;
}

const void* Catalog::load_library(const std::function<void*()>& open, const fs::path& shown) {
  try {
    void* library = open();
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
    loading_ = shown;
    add_types(*this);
    return reinterpret_cast<const void*>(add_types);
  } catch (const OutdatedPlugin& error) {
    throw OutdatedPlugin(fmt::format("cannot load the plugin {}: {}", shown.string(), error.what()));
  } catch (...) {
    throw InputError(fmt::format("cannot load the plugin {}: {}", shown.string(), current_error()));
  }
}

void Catalog::insert(ComponentType type) {
  if (const auto module = on_demand_.find(prefix_of(type.name));
      module != on_demand_.end() && module->second != loading_)
    throw Error(
        fmt::format("the name \"{}\" has the prefix of the built-in module {}", type.name, module->second.string()));
  const auto key = std::pair(type.kind, type.name);
  const auto [entry, added] = entries_.try_emplace(key, std::move(type), loading_, loading_plugin_);
  if (!added)
    throw Error(fmt::format("the {} \"{}\" is already registered by {}", to_string(key.first), key.second,
                            entry->second.origin.string()));
}

void Catalog::load_on_demand(const std::string& prefix) {
  if (const auto module = on_demand_.find(prefix); module != on_demand_.end()) load_module(module->second);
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

std::string Catalog::explain_unknown(ComponentKind kind, const std::string& name) {
  // A package that leaves a built-in module out puts a sentence in its place, which names the package that has it.
  const fs::path note = install_prefix() / "lib/muster/on-demand" / (prefix_of(name) + ".txt");
  if (std::string sentence; name.find('/') == std::string::npos && std::getline(std::ifstream(note), sentence))
    return ": " + sentence;
  if (!plausibly_elsewhere(kind, name)) return suggest(name, names(kind));
  return ": no plugin here has it; build its plugin into the job's plugins folder, give it with --plugins, or list its "
         "file under \"plugins\" in site.yml or server.yml";
}

std::set<ReleaseKind> Catalog::usual_releases(const std::string& pattern) {
  // The tasks of a module begin as its name does, or with a part of that name.
  if (const std::string prefix = pattern.substr(0, pattern.find_first_of(".*?[")); prefix.size() > 3)
    for (const auto& [name, file] : on_demand_)
      if (name.starts_with(prefix)) load_module(file);
  std::set<ReleaseKind> kinds;
  for (const auto& [key, entry] : entries_)
    for (const auto& [task, kind] : entry.type.traits.usual_tasks)
      if (matches_any({pattern}, task)) kinds.insert(kind);
  return kinds;
}

std::vector<const ComponentType*> Catalog::all() {
  for (const auto& [prefix, file] : on_demand_) load_module(file);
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
