#include "schema/json_schema.hpp"

#include <nlohmann/json.hpp>

#include "schema/declarations.hpp"

namespace muster::cli {
namespace {

using Schema = nlohmann::json;
using Keys = std::vector<OptionRow>;

/// The rows below `name`, by their paths from there.
Keys keys_below(const Keys& keys, const std::string& name) {
  Keys below;
  for (const OptionRow& key : keys)
    if (key.name.starts_with(name + ".")) below.emplace_back(key).name.erase(0, name.size() + 1);
  return below;
}

/// Muster gives a scalar its type only when an option reads it, so `name: 2024` is text and `bits: 32` a choice.
Schema scalar_schema(const OptionSpec& spec) {
  if (!spec.choices.empty()) {
    Schema words = spec.choices;
    for (const std::string& choice : spec.choices)
      if (Schema::accept(choice)) words.push_back(Schema::parse(choice));
    return {{"enum", words}};
  }
  switch (spec.type) {
    case OptionType::boolean: return {{"enum", {true, false, "yes", "no", "on", "off"}}};
    case OptionType::duration: return {{"type", "string"}, {"pattern", "^[0-9.eE+]+ ?(ms|s|m|h|d)$"}};
    case OptionType::text:
    case OptionType::path: return {{"type", {"string", "number", "boolean"}}};
    case OptionType::integer:
    case OptionType::number: break;
  }
  Schema number{{"type", spec.type == OptionType::integer ? "integer" : "number"}};
  constexpr double notable = std::numeric_limits<int>::max();
  if (spec.range.min > -notable) number[spec.range.min_excluded ? "exclusiveMinimum" : "minimum"] = spec.range.min;
  if (spec.range.max < notable) number["maximum"] = spec.range.max;
  return number;
}

Schema value_schema(const OptionSpec& spec) {
  Schema one = scalar_schema(spec);
  if (!spec.list) return one;
  return {{"anyOf", {Schema{{"type", {"array", "null"}}, {"items", one}}, one}}};
}

class SchemaWriter {
 public:
  explicit SchemaWriter(Catalog& catalog) : catalog_(catalog) {}

  Schema file(const std::string& title, const Keys& keys) {
    Schema schema = mapping(keys);
    schema.update({{"$schema", "http://json-schema.org/draft-07/schema#"}, {"title", title}, {"definitions", kinds_}});
    return schema;
  }

 private:
  /// No key is marked as required: some are only with a certain choice, or can come from a machine's `components`.
  Schema mapping(const Keys& keys) {
    Schema schema{
        {"type", {"object", "null"}}, {"properties", Schema::object()}, {"additionalProperties", keys.empty()}};
    std::set<std::string> names;
    for (const OptionRow& key : keys)
      if (key.form != OptionRow::Form::secret) names.insert(key.name.substr(0, key.name.find('.')));
    for (const std::string& name : names)
      (name == "NAME" ? schema["additionalProperties"] : schema["properties"][name]) = property(keys, name);
    return schema;
  }

  Schema property(const Keys& keys, const std::string& name) {
    const Keys below = keys_below(keys, name);
    Schema forms = Schema::array();
    std::string description;
    for (const OptionRow& key : keys) {
      if (key.name != name) continue;
      if (const Schema one = form(key, below); std::ranges::count(forms, one) == 0) forms.push_back(one);
      if (description.empty())
        description = key.help + (key.fallback.empty()         ? ""
                                  : key.fallback == "required" ? " (required)"
                                                               : " (default: " + key.fallback + ")");
    }
    // The items of a list of mappings have no row of their own.
    if (forms.empty()) return mapping(below);
    Schema schema = forms.size() == 1 && !forms[0].contains("$ref") ? forms[0] : Schema{{"anyOf", forms}};
    schema["description"] = description;
    return schema;
  }

  Schema form(const OptionRow& key, const Keys& below) {
    switch (key.form) {
      case OptionRow::Form::value: return value_schema(key.spec);
      case OptionRow::Form::list: return {{"type", {"array", "null"}}, {"items", property(below, "N")}};
      case OptionRow::Form::component: return entry(key.kind, below);
      default: return mapping(below);
    }
  }

  /// `common` has the keys that the runtime reads from such an entry. A nested component has none.
  Schema entry(ComponentKind kind, const Keys& common) {
    std::string id = fmt::format("{}{}", to_string(kind), common.empty() ? "" : " entry");
    std::ranges::replace(id, ' ', '_');
    // An entry can hold one of its own kind, so the name is taken first.
    if (kinds_.emplace(id, nullptr).second) {
      const Schema types = types_of(kind, common);
      kinds_[id] = types;
    }
    return {{"$ref", "#/definitions/" + id}};
  }

  Schema types_of(ComponentKind kind, const Keys& common) {
    const std::string key(type_key(kind));
    Schema names = Schema::array({{{"type", "string"}}});
    Schema cases = Schema::array({true});
    for (const ComponentType* type : catalog_.all()) {
      if (type->kind != kind) continue;
      names.push_back({{"const", type->name}, {"description", type->summary}});
      Keys keys = declarations_of(*type, catalog_);
      keys.insert(keys.end(), common.begin(), common.end());
      Schema options = mapping(keys);
      options["properties"][key] = true;
      if (keys.empty()) options["additionalProperties"] = false;
      cases.push_back(
          {{"if", {{"properties", {{key, {{"const", type->name}}}}}, {"required", {key}}}}, {"then", options}});
    }
    return {{"type", "object"}, {"properties", {{key, {{"anyOf", names}}}}}, {"allOf", cases}};
  }

  Catalog& catalog_;
  Schema kinds_ = Schema::object();
};

}  // namespace

nlohmann::json json_schema(const std::string& title, const std::vector<OptionRow>& keys, Catalog& catalog) {
  return SchemaWriter(catalog).file(title, keys);
}

}  // namespace muster::cli
