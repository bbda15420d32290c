#include "core/job/option_reader.hpp"

#include <cstdlib>

#include <fmt/format.h>

#include <muster/text.hpp>

#include "core/base/file.hpp"
#include "core/base/log.hpp"
#include "core/base/secrets.hpp"
#include "core/job/option_value.hpp"
#include "core/learning/held_out_dataset.hpp"
#include "core/plugins/catalog.hpp"
#include "core/tensor/model_folder.hpp"

namespace muster {
namespace {

using Form = Setting::Form;

std::vector<std::string> names_of(const std::vector<OptionRow>& rows) {
  std::vector<std::string> names;
  for (const OptionRow& row : rows)
    if (std::ranges::find(names, row.name) == names.end()) names.push_back(row.name);
  return names;
}

Setting default_setting(const OptionSpec& spec) {
  Setting list{.form = Form::list};
  for (const Value& value : *spec.fallback) list.add(Setting::scalar(format_option_value(spec, value))).value = value;
  return spec.list ? list : list.items.front();
}

/// An error can go to the server, so it shows no value that the machine has given.
Value parse_own(const OptionSpec& spec, const Setting& setting) {
  try {
    Value value = parse_option_value(spec, setting.text);
    if (setting.secret && spec.type != OptionType::path) keep_secret(format_option_value(spec, value));
    return value;
  } catch (const InputError&) {
    throw InputError(fmt::format("must be {}, and its {}value is not", describe_option_value(spec),
                                 setting.secret ? "secret " : ""));
  }
}

OptionRow row_of(const OptionSpec& spec) {
  OptionRow row{.name = spec.name,
                .value = describe_option_value(spec),
                .help = spec.help,
                .form = OptionRow::Form::value,
                .spec = spec};
  if (spec.list) row.value = "a list, each " + row.value;
  if (spec.required) row.fallback = "required";
  if (spec.fallback) {
    std::vector<std::string> texts;
    for (const Value& value : *spec.fallback) texts.push_back(format_option_value(spec, value));
    row.fallback = spec.list ? "[" + list_names(texts) + "]" : texts.front();
  }
  return row;
}

OptionRow collection_row(std::string_view name, Form form, std::string value, std::string_view help) {
  return {.name = std::string(name),
          .value = std::move(value),
          .help = std::string(help),
          .form = form == Form::list ? OptionRow::Form::list : OptionRow::Form::mapping};
}

OptionRow component_row(std::string_view name, ComponentKind kind, std::string_view help) {
  return {.name = std::string(name),
          .value = fmt::format("{{{}: {}}}", type_key(kind), to_string(kind)),
          .help = std::string(help),
          .form = OptionRow::Form::component,
          .kind = kind};
}

}  // namespace

std::vector<std::string> usually_retunable(ComponentKind kind) {
  if (kind == ComponentKind::executor) return {"epochs", "steps", "batch_size", "optimizer.lr"};
  if (kind != ComponentKind::controller) return {};
  return {"rounds", "cohort", "quorum", "grace", "join_window", "result_window", "round_timeout"};
}

OptionReader::OptionReader(Setting& setting, std::string subject, OptionSource& source)
    : setting_(setting), subject_(std::move(subject)), source_(source) {
  if (setting.form == Form::null) setting.form = Form::map;
  if (setting.form != Form::map)
    throw InputError(fmt::format("{}: {} must be a mapping, as in {{key: value}}, with a space after each colon",
                                 setting.where, subject_));
}

std::string OptionReader::locate(std::string_view name) const {
  const Setting* entry = setting_.find(name);
  return entry != nullptr ? entry->where : setting_.where;
}

std::size_t OptionReader::fork(std::string_view question, std::string_view name, std::size_t count) const {
  if (source_.describing == nullptr) return 0;
  const std::string id = fmt::format("{} {}{}", question, path_, name);
  source_.describing->met.emplace(id, count);
  const auto answer = source_.describing->answers.find(id);
  return answer != source_.describing->answers.end() && answer->second < count ? answer->second : 0;
}

Value OptionReader::convert(const OptionSpec& spec, const Setting& setting) const {
  try {
    if (setting.form == Form::null) throw InputError("has no value");
    if (setting.form != Form::scalar)
      throw InputError(fmt::format("must be {}, not a {}", describe_option_value(spec),
                                   setting.form == Form::list ? "list" : "mapping"));
    const bool is_own = !setting.own_folder.empty();
    Value value = is_own ? parse_own(spec, setting) : parse_option_value(spec, setting.text);
    if (spec.type != OptionType::path) return setting.value.emplace(value);
    if (const char* home = secure_getenv("HOME");
        home != nullptr && (is_own || !source_.confined) && setting.text.starts_with("~/"))
      return setting.path = home + setting.text.substr(1);
    if (is_own) return setting.path = std::filesystem::path(setting.own_folder) / setting.text;
    try {
      return setting.path =
                 (source_.confined ? path_inside(source_.folder, setting.text) : source_.folder / setting.text)
                     .string();
    } catch (const InputError&) {
      throw InputError(fmt::format("must be a path inside the job's folder, not \"{}\"", setting.text));
    }
  } catch (const InputError& error) {
    throw InputError(fmt::format("{}: \"{}\" for {} {}", setting.where.empty() ? setting_.where : setting.where,
                                 spec.name, subject_, error.what()));
  }
}

std::optional<std::vector<Value>> OptionReader::read(const OptionSpec& spec) {
  declared_.push_back(row_of(spec));
  if (std::ranges::count(usually_retunable(source_.building), path_ + spec.name) > 0) retunable(spec.name);
  const Setting* entry = given(spec.name);
  if (entry == nullptr) {
    if (const std::size_t choice = fork("choice", spec.name, spec.choices.size()); choice > 0)
      return std::vector<Value>{spec.choices[choice]};
    if (spec.required) missing_.push_back(declared_.back());
    if (!withheld_.empty() && spec.name == withheld_) return std::nullopt;
    // A default path is the component's own, so writing it down would change where it starts from.
    if (spec.fallback && spec.type != OptionType::path)
      setting_.put(spec.name, default_setting(spec)).where = setting_.where;
    return std::nullopt;
  }
  std::vector<Value> values;
  if (spec.list && (entry->form == Form::list || entry->form == Form::null)) {
    for (const Setting& item : entry->items) values.push_back(convert(spec, item));
    if (values.empty() && spec.required)
      reject(spec.name, fmt::format("\"{}\" for {} cannot be empty", spec.name, subject_));
  } else {
    values.push_back(convert(spec, *entry));
  }
  return values;
}

OptionReader& OptionReader::child(Setting& setting, std::string subject, std::string prefix) {
  OptionReader& reader = children_.emplace_back(setting, std::move(subject), source_);
  reader.path_ = path_ + prefix;
  reader.prefix_ = std::move(prefix);
  return reader;
}

OptionReader& OptionReader::section(std::string_view name, std::string_view help) {
  if (setting_.find(name) == nullptr) setting_.put(std::string(name), {.where = setting_.where});
  return *optional_section(name, help);
}

OptionReader* OptionReader::optional_section(std::string_view name, std::string_view help) {
  declared_.push_back(collection_row(name, Form::map, "a mapping", help));
  Setting* entry = setting_.find(name);
  if (entry == nullptr && source_.describing != nullptr && fork("absent", name) == 0)
    entry = &setting_.put(std::string(name), {});
  return entry != nullptr ? &child(*entry, std::string(name), fmt::format("{}.", name)) : nullptr;
}

std::optional<std::string> OptionReader::secret(std::string_view name, std::string_view help) {
  declared_.push_back({std::string(name), "a secret, from \"components\" in site.yml", "required", std::string(help),
                       OptionRow::Form::secret});
  Setting* entry = given(name);
  if (entry == nullptr && !source_.runs) return std::nullopt;
  if (entry == nullptr) reject_misspelt(std::string(name));
  if (entry == nullptr || entry->own_folder.empty())
    reject(name,
           fmt::format("{0} takes its secret \"{1}\" {2} the site.yml or server.yml of the machine that runs it, as in "
                       "components: {{{0}: {{{1}: {{env: NAME}}}}}}",
                       subject_, name, entry == nullptr ? "from" : "only from \"components\" in"));
  entry->secret = true;
  auto value = std::get<std::string>(convert({.name = std::string(name)}, *entry));
  keep_secret(value);
  return value;
}

void OptionReader::withhold(std::string_view name) {
  take(name);
  withheld_ = name;
}

bool OptionReader::is_mapping(std::string_view name) const {
  const Setting* entry = given(name);
  return entry != nullptr ? entry->form == Form::map : source_.describing != nullptr && fork("scalar", name) == 0;
}

std::vector<std::string> OptionReader::keys() const {
  std::vector<std::string> names;
  // A mapping that has declared a key by now has no keys of the user's choice. Such mappings may nest without end, and
  // two levels are described.
  if (declared_.empty() && path_.find("NAME.") == path_.rfind("NAME.") && fork("keys", "") == 1)
    names.emplace_back("NAME");
  for (const Setting& entry : setting_.items)
    if (withheld_.empty() || entry.key != withheld_) names.push_back(entry.key);
  return names;
}

void OptionReader::retunable(std::string_view name) {
  const auto row = std::ranges::find(declared_, name, &OptionRow::name);
  if (row == declared_.end()) throw Error(fmt::format("it calls \"{}\" retunable, but has not read that option", name));
  if (source_.declared.retunable.insert(path_ + row->name).second) row->help += "; a retune can change it";
}

void OptionReader::needs_sites(std::string_view name, std::size_t count) {
  source_.declared.sites_needed[path_ + std::string(name)] = count;
}

void OptionReader::harmless(std::string_view name) { source_.declared.harmless.insert(path_ + std::string(name)); }

void OptionReader::names_sites(std::string_view name, const std::vector<std::string>& sites) {
  for (const std::string& site : sites) source_.declared.site_names.push_back({site, locate(name), true});
}

bool OptionReader::server_file(std::string_view name) {
  const Setting* entry = setting_.find(name);
  if (entry == nullptr || entry->path.empty()) return true;
  const std::filesystem::path named = entry->path;
  // Of a Hugging Face folder the server keeps only the weights.
  if (source_.at_site && is_directory(named) && !is_model_folder(named) && !settings_files(named).empty()) return false;
  bool all_here = true;
  for (const std::filesystem::path& file : is_model_folder(named) ? weight_files(named) : std::vector{named}) {
    source_.declared.server_files.insert(file.lexically_normal().lexically_relative(source_.folder.lexically_normal()));
    all_here = all_here && exists(file);
  }
  return !source_.at_site || all_here;
}

Setting* OptionReader::take(std::string_view name) {
  declared_.push_back({.name = std::string(name)});
  Setting* entry = setting_.find(name);
  return entry != nullptr && entry->form != Form::null ? entry : nullptr;
}

std::vector<Setting*> OptionReader::take_items(std::string_view name, Form form, std::string_view help) {
  Setting* entry = take(name);
  declared_.back() = collection_row(name, form, form == Form::list ? "a list of mappings" : "a mapping by name", help);
  std::vector<Setting*> items;
  if (entry == nullptr) return items;
  if (entry->form != form)
    reject(name, fmt::format("\"{}\" must be {}", name,
                             form == Form::list ? "a list, with \"- \" before each item" : "a mapping"));
  for (Setting& item : entry->items) items.push_back(&item);
  return items;
}

OptionReader* OptionReader::describe_entry(const std::string& path, ComponentKind kind, std::string_view help) {
  if (source_.describing == nullptr) return nullptr;
  declared_.push_back(component_row(path, kind, help));
  return &child(setting_.put(path, {}), path, path + ".");
}

std::vector<Options*> OptionReader::sections(std::string_view name, std::string_view help) {
  std::vector<Options*> readers;
  for (Setting* item : take_items(name, Form::list, help))
    readers.push_back(&child(*item, fmt::format("an item of {}", name), fmt::format("{}.N.", name)));
  if (source_.describing != nullptr && readers.empty())
    readers.push_back(&child(setting_.put(std::string(name), {}), std::string(name), fmt::format("{}.N.", name)));
  return readers;
}

std::vector<std::pair<std::string, Options*>> OptionReader::named_sections(std::string_view name,
                                                                           std::string_view help) {
  std::vector<std::pair<std::string, Options*>> readers;
  for (Setting* item : take_items(name, Form::map, help))
    readers.emplace_back(item->key,
                         &child(*item, fmt::format("{}.{}", name, item->key), fmt::format("{}.NAME.", name)));
  if (source_.describing != nullptr && readers.empty())
    readers.emplace_back("NAME",
                         &child(setting_.put(std::string(name), {}), std::string(name), fmt::format("{}.NAME.", name)));
  return readers;
}

std::shared_ptr<Component> OptionReader::build(ComponentKind kind, std::string_view name, std::string_view default_type,
                                               std::string_view help) {
  declared_.emplace_back(component_row(name, kind, help)).fallback = fmt::format("{{type: {}}}", default_type);
  Setting* entry = setting_.find(name);
  if (entry == nullptr) {
    entry = &setting_.put(std::string(name), {.where = setting_.where});
    entry->put("type", Setting::scalar(std::string(default_type))).where = setting_.where;
  }
  OptionReader nested(*entry, std::string(name), source_);
  nested.path_ = fmt::format("{}{}.", path_, name);
  return nested.construct(kind);
}

std::shared_ptr<Component> OptionReader::construct(ComponentKind kind) {
  const std::string_view key = type_key(kind);
  const auto type = optional<std::string>(key, "");
  // A type that was taken from the entry's first key, and is none, was not meant as one.
  if (!type || (*type == setting_.items.front().key && *type != key && source_.catalog->find(kind, *type) == nullptr)) {
    for (const Setting& entry : setting_.items)
      if (entry.key != key && !nearest_spelling(entry.key, {std::string(key)}).empty())
        reject(entry.key, fmt::format("unknown option \"{}\" for {}; did you mean \"{}\"?", entry.key, subject_, key));
    reject(key, fmt::format("{} needs a \"{}\"", subject_, key));
  }
  if (source_.types != nullptr && !matches_any(*source_.types, *type))
    reject(key, fmt::format("the type {} is not in the site's policy.components", *type));
  const ComponentType* found = source_.catalog->find(kind, *type);
  if (found == nullptr)
    throw UnknownType(fmt::format("{}: unknown {} \"{}\"{}", locate(key), to_string(kind), *type,
                                  source_.catalog->explain_unknown(kind, *type)));
  subject_ = *type;
  if (path_.empty()) source_.building = kind;

  const auto own = source_.catalog->own_options().of(*type);
  if (!own) return make(*found);
  // The machine's options go into a copy, so that nothing which keeps or sends the entry has them.
  Setting merged = setting_;
  for (const std::string& name : lay_over(merged, *own)) source_.declared.replaced.insert(name + " of " + *type);
  OptionReader reader(merged, subject_, source_);
  std::tie(reader.path_, reader.withheld_, reader.declared_, reader.missing_) =
      std::tie(path_, withheld_, declared_, missing_);
  return reader.make(*found);
}

std::shared_ptr<Component> OptionReader::make(const ComponentType& type) {
  std::shared_ptr<Component> component;
  try {
    component = type.make(*this);
    if (type.kind == ComponentKind::dataset && std::ranges::count(declared_, "holdout", &OptionRow::name) == 0) {
      if (given("holdout") != nullptr)
        component = with_holdout(std::static_pointer_cast<Dataset>(component), *this);
      else
        take("holdout");
    }
  } catch (const InputError&) {
    reject_missing();
    throw;
  } catch (...) {
    reject_missing();
    throw InputError(fmt::format("{}: {} cannot be built: {}", setting_.where, subject_, current_error()));
  }
  finish();
  return source_.built.emplace_back(component);
}

// The server lets these options into a retune of a plugin that it does not have, and no later retune can drop that one.
bool OptionReader::is_taken_back(const Setting& entry) const {
  const std::string path = path_ + entry.key;
  const bool empty = entry.form != Form::scalar &&
                     std::ranges::all_of(entry.items, [](const Setting& item) { return item.form == Form::null; });
  return empty && entry.where.starts_with("--set ") &&
         std::ranges::any_of(usually_retunable(source_.building),
                             [&](const std::string& usual) { return usual == path || usual.starts_with(path + "."); });
}

void OptionReader::reject_unknown() const {
  const std::vector<std::string> known = names_of(declared_);
  for (const Setting& entry : setting_.items)
    if (std::ranges::find(known, entry.key) == known.end() && !is_taken_back(entry))
      throw InputError(fmt::format("{}: unknown option \"{}\" for {}{}", entry.where, entry.key, subject_,
                                   suggest(entry.key, known)));
  for (const OptionReader& reader : children_) reader.reject_unknown();
}

void OptionReader::reject_misspelt(const std::string& name) const {
  for (const Setting& entry : setting_.items)
    if (std::ranges::find(declared_, entry.key, &OptionRow::name) == declared_.end() &&
        !nearest_spelling(entry.key, {name}).empty())
      reject(entry.key, fmt::format("unknown option \"{}\" for {}; did you mean \"{}\"?", entry.key, subject_, name));
}

void OptionReader::reject_missing() const {
  for (const OptionRow& row : missing_) {
    // When a constructor has tripped over a placeholder, its later options are undeclared, but a near miss is clear.
    reject_misspelt(row.name);
    throw InputError(fmt::format("{}: {} needs \"{}\": {}", setting_.where, subject_, row.name, row.help));
  }
  for (const OptionReader& reader : children_) reader.reject_missing();
}

void OptionReader::finish() const {
  reject_unknown();
  reject_missing();
}

std::vector<OptionRow> OptionReader::rows() const {
  std::vector<OptionRow> rows = declared_;
  for (const OptionReader& reader : children_) {
    for (OptionRow& row : reader.rows()) {
      row.name = reader.prefix_ + row.name;
      rows.push_back(std::move(row));
    }
  }
  return rows;
}

}  // namespace muster
