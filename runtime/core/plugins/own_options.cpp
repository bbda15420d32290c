#include "core/plugins/own_options.hpp"

#include <cstdlib>
#include <set>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/secrets.hpp"
#include "core/job/option_reader.hpp"
#include "core/plugins/catalog.hpp"

namespace muster {
namespace {

void each_setting(Setting& setting, const std::function<void(Setting&)>& visit) {
  visit(setting);
  for (Setting& item : setting.items) each_setting(item, visit);
}

/// The one entry of `{env: NAME}` or `{file: PATH}`. Null for any other setting.
const Setting* reference_in(const Setting& setting) {
  if (setting.form != Setting::Form::map || setting.items.size() != 1) return nullptr;
  const Setting& only = setting.items.front();
  return only.form == Setting::Form::scalar && (only.key == "env" || only.key == "file") ? &only : nullptr;
}

std::string secret_in_file(const Setting& reference) {
  std::string text;
  try {
    text = read_text(std::filesystem::path(reference.own_folder) / reference.text, std::size_t{1} << 20U);
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: {}", reference.where, error.what()));
  }
  // An editor adds a line's end, and on Windows a byte-order mark.
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  text.erase(text.find_last_not_of("\r\n") + 1);
  if (text.find('\0') != std::string::npos)
    throw InputError(fmt::format("{}: the file {} is not text in UTF-8; write a binary key in hexadecimal or base64",
                                 reference.where, reference.text));
  return text;
}

void resolve(Setting& setting) {
  const Setting* reference = reference_in(setting);
  if (reference == nullptr) return;
  const bool from_file = reference->key == "file";
  const char* variable = from_file ? nullptr : secure_getenv(reference->text.c_str());
  setting.text = from_file ? secret_in_file(*reference) : variable != nullptr ? variable : "";
  // The name stays on this machine, since it may be the secret itself, pasted in the wrong place.
  if (setting.text.empty())
    throw DataError(
        reference->where,
        fmt::format("the {} that holds the secret \"{}\" is {}", from_file ? "file" : "environment variable",
                    setting.key, from_file || variable != nullptr ? "empty" : "not set"),
        reference->text);
  keep_secret(setting.text);
  setting.form = Setting::Form::scalar;
  setting.secret = true;
  setting.items.clear();
}

[[noreturn]] void refuse_type(const Setting& entry, const std::vector<std::string>& known) {
  throw InputError(fmt::format("{}: \"components\" has options for the unknown type \"{}\"{}", entry.where, entry.key,
                               suggest(entry.key, known)));
}

}  // namespace

OwnOptions OwnOptions::read(OptionReader& file, const std::filesystem::path& folder) {
  OwnOptions own;
  for (const Setting* entry : file.take_items(
           "components", Setting::Form::map,
           "this machine's own options for a type, in every job; a value may be {env: NAME} or {file: PATH}")) {
    if (entry->form != Setting::Form::map)
      throw InputError(fmt::format("{}: under \"components\", a type has its options, as in {}: {{key: {{env: NAME}}}}",
                                   entry->where, entry->key));
    // The runtime reads these from the signed job, before any component is built.
    for (const char* key : {"type", "format", "tasks", "sites", "dataset", "secure_aggregation"})
      if (const Setting* found = entry->find(key))
        throw InputError(fmt::format("{}: \"{}\" cannot be given under \"components\"", found->where, key));
    own.by_type_.put(entry->key, *entry);
  }
  each_setting(own.by_type_, [&](Setting& setting) { setting.own_folder = folder; });
  return own;
}

OwnOptions OwnOptions::parse(const std::string& mapping) {
  Setting file;
  file.put("components", parse_yaml(mapping, "components"));
  OptionSource source;
  OptionReader reader(file, "a test", source);
  return read(reader, std::filesystem::current_path());
}

std::optional<Setting> OwnOptions::of(const std::string& type) const {
  const Setting* found = by_type_.find(type);
  if (found == nullptr) return std::nullopt;
  Setting options = *found;
  for (Setting& option : options.items) each_setting(option, resolve);
  return options;
}

std::vector<std::string> OwnOptions::types() const {
  std::vector<std::string> names;
  for (const Setting& entry : by_type_.items) names.push_back(entry.key);
  return names;
}

void OwnOptions::check(Catalog& catalog) const {
  constexpr ComponentKind any = ComponentKind::shared;
  for (const Setting& entry : by_type_.items) {
    of(entry.key);
    if (catalog.find(any, entry.key) == nullptr && !catalog.plausibly_elsewhere(any, entry.key))
      refuse_type(entry, catalog.names(any));
  }
  check_spelling(catalog, catalog.types_of_plugins());
}

void OwnOptions::check_spelling(Catalog& catalog, const std::set<std::string>& used) const {
  const std::vector<std::string> names(used.begin(), used.end());
  for (const Setting& entry : by_type_.items) {
    // Looking for any other type could load a heavy module that the job does not need.
    const bool suspect = entry.key.find('.') == std::string::npos || !nearest_spelling(entry.key, names).empty();
    if (suspect && !used.contains(entry.key) && catalog.find(ComponentKind::shared, entry.key) == nullptr)
      refuse_type(entry, names);
  }
}

void OwnOptions::take_from_environment() {
  std::set<std::string> variables;
  const auto take = [&](Setting& setting) {
    const Setting* reference = reference_in(setting);
    if (reference == nullptr || reference->key != "env") return;
    // One that is missing is an error only for a job that needs it.
    if (const char* value = secure_getenv(reference->text.c_str()); value == nullptr || *value == '\0') return;
    variables.insert(reference->text);
    resolve(setting);
  };
  for (Setting& type : by_type_.items)
    for (Setting& option : type.items) each_setting(option, take);
  for (const std::string& name : variables) unsetenv(name.c_str());  // NOLINT(concurrency-mt-unsafe)
}

std::vector<std::string> lay_over(Setting& entry, const Setting& own) {
  std::vector<std::string> replaced;
  for (const Setting& option : own.items) {
    Setting* given = entry.find(option.key);
    if (given != nullptr && given->form == Setting::Form::map && option.form == Setting::Form::map) {
      for (const std::string& name : lay_over(*given, option)) replaced.push_back(option.key + "." + name);
      continue;
    }
    // Saying that a job's value equals a secret would let the job guess it.
    if (given != nullptr && (option.secret || canonical(*given) != canonical(option))) replaced.push_back(option.key);
    entry.put(option.key, option);
  }
  return replaced;
}

}  // namespace muster
