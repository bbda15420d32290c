#pragma once

#include <filesystem>
#include <list>
#include <set>
#include <string>
#include <string_view>

#include <muster/payload.hpp>

namespace muster {

/// A YAML value that remembers where it was written. Scalars stay text until an option gives them a type.
struct Setting {
  enum class Form { null, scalar, list, map };

  Form form = Form::null;
  std::string text;
  /// Its key, in a map.
  std::string key;
  std::list<Setting> items;
  /// As in "job.yml:12".
  std::string where;
  /// Where it leads, once it has been read as a path.
  mutable std::string path;
  /// Set if it comes from a machine's own `components`: the folder that its paths start from.
  std::string own_folder;
  /// Its text must appear in no message.
  bool secret = false;
  /// What its text stands for, once an option has read it.
  mutable std::optional<Value> value;

  static Setting scalar(std::string text) { return {.form = Form::scalar, .text = std::move(text)}; }
  Setting* find(std::string_view name);
  const Setting* find(std::string_view name) const;
  /// Makes this a map if it is null, and adds or replaces an entry.
  Setting& put(const std::string& name, Setting value);
  /// Makes this a list if it is null, and adds an item.
  Setting& add(Setting value);
};

/// Throws InputError, with `name` and the line, for bad syntax, a repeated key, a second document or too large a tree.
Setting parse_yaml(const std::string& text, const std::string& name);
Setting load_yaml(const std::filesystem::path& file);
std::string to_yaml(const Setting& setting);

/// A text that is the same for two settings if only the order of their keys differs, or if one has a list of one item
/// where the other has that item. It leaves out the keys whose dotted paths are `ignored`.
std::string canonical(const Setting& setting, const std::set<std::string>& ignored = {}, const std::string& path = {});

/// Applies one `--set`: a dotted path, "=", and a YAML value.
void apply_override(Setting& root, const std::string& assignment);

}  // namespace muster
