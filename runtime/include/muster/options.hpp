#pragma once

#include <algorithm>
#include <chrono>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <muster/component.hpp>

namespace muster {

/// The values that a number may take. Durations count in milliseconds.
struct Range {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool min_excluded = false;
};
constexpr Range at_least(double min) { return {.min = min}; }
constexpr Range above(double min) { return {.min = min, .min_excluded = true}; }

/// The double with the float's own digits: 0.3 for 0.3F, where a cast gives 0.30000001192092896.
double as_written(float value);

enum class OptionType { boolean, integer, number, text, path, duration };

/// One option, as its component declares it.
struct OptionSpec {
  std::string name;
  std::string help;
  OptionType type = OptionType::text;
  bool list = false;
  bool required = false;
  Range range;
  std::vector<std::string> choices;
  std::optional<std::vector<Value>> fallback;
};

/// A component's entry in a YAML file. Reading an option declares it: validation and `muster components` both come
/// from running the constructor, so a constructor reads all of its options and leaves real work for later.
///
/// T is bool, an integer or floating type, std::string, std::filesystem::path, Duration, or a std::vector of one.
/// A wrong value throws InputError at once, with its file and line. A missing option yields a placeholder, and is
/// reported with any unknown keys when the constructor returns. The object is valid only until then.
class Options {
 public:
  virtual ~Options() = default;

  template <class T>
  T required(std::string_view name, std::string_view help, Range range = {}) {
    OptionSpec spec = declare<T>(name, help, range);
    spec.required = true;
    const auto values = read(spec);
    return values ? decode<T>(*values) : T{};
  }

  template <class T>
  T get(std::string_view name, const T& fallback, std::string_view help, Range range = {}) {
    OptionSpec spec = declare<T>(name, help, range);
    spec.fallback = encode(fallback);
    const auto values = read(spec);
    return values ? decode<T>(*values) : fallback;
  }

  template <class T>
  std::optional<T> optional(std::string_view name, std::string_view help, Range range = {}) {
    const auto values = read(declare<T>(name, help, range));
    return values ? std::optional<T>(decode<T>(*values)) : std::nullopt;
  }

  /// One of `choices`, by default the first.
  std::string choice(std::string_view name, const std::vector<std::string>& choices, std::string_view help) {
    OptionSpec spec = declare<std::string>(name, help, {});
    spec.choices = choices;
    spec.fallback = encode(choices.at(0));
    return decode<std::string>(read(spec).value_or(*spec.fallback));
  }

  /// A text that only the machine's own `components` can give, such as a key, and that no log or result shows. It is
  /// required wherever the component runs, and is nothing where a job is only checked.
  virtual std::optional<std::string> secret(std::string_view /*name*/, std::string_view /*help*/) {
    return std::nullopt;
  }

  /// Builds the component that the nested entry `{type: ...}` names. It receives events like any other.
  template <class T>
  std::shared_ptr<T> component(std::string_view name, std::string_view default_type, std::string_view help) {
    return std::static_pointer_cast<T>(build(T::kind, name, default_type, help));
  }

  /// A nested mapping, which is empty if absent.
  virtual Options& section(std::string_view name, std::string_view help) = 0;
  /// The same, but null if absent.
  virtual Options* optional_section(std::string_view name, std::string_view help) = 0;
  /// A list of mappings.
  virtual std::vector<Options*> sections(std::string_view name, std::string_view help) = 0;
  /// A mapping from names of the user's choice to mappings.
  virtual std::vector<std::pair<std::string, Options*>> named_sections(std::string_view name,
                                                                       std::string_view help) = 0;

  /// Whether option `name` is given as a mapping, for one that can take two forms.
  virtual bool is_mapping(std::string_view name) const = 0;
  /// The keys that are given, for a mapping whose keys are the user's own.
  virtual std::vector<std::string> keys() const = 0;

  /// Lets `muster job retune` change option `name`, which has been read, while the job runs. This is for controllers
  /// and executors, and adds to the options that a retune can set in all of them, such as `rounds` and `epochs`.
  virtual void retunable(std::string_view /*name*/) {}
  /// Declares that the value of option `name` takes this many sites, so that a retune of a job with fewer is refused.
  virtual void needs_sites(std::string_view /*name*/, std::size_t /*count*/) {}

  /// Declares that option `name` has no effect on a result, as a time-out has none. A site that requires secure
  /// aggregation wants all other options alike at all sites.
  virtual void harmless(std::string_view /*name*/) {}
  /// Declares that option `name` names these sites or edges. A name that the server has never seen then fails the job
  /// before round 1.
  virtual void names_sites(std::string_view /*name*/, const std::vector<std::string>& /*sites*/) {}
  /// Declares that only the server needs the file which the model's option `name` names. In a job whose server filters
  /// what the sites see, they do not get that file. Returns false at such a site, where it must not be opened.
  virtual bool server_file(std::string_view /*name*/) { return true; }

  /// Throws InputError at the line of option `name`, for a fault that no type or range expresses.
  [[noreturn]] void reject(std::string_view name, std::string_view message) const {
    throw InputError(locate(name) + ": " + std::string(message));
  }

 protected:
  /// The values given, one unless it is a list, or nothing if the option is absent.
  virtual std::optional<std::vector<Value>> read(const OptionSpec& spec) = 0;
  virtual std::shared_ptr<Component> build(ComponentKind kind, std::string_view name, std::string_view default_type,
                                           std::string_view help) = 0;
  virtual std::string locate(std::string_view name) const = 0;

 private:
  template <class T>
  static constexpr bool is_list = requires { requires std::is_same_v<T, std::vector<typename T::value_type>>; };

  template <class T>
  static OptionSpec declare(std::string_view name, std::string_view help, Range range) {
    OptionSpec spec{.name = std::string(name), .help = std::string(help), .range = range};
    if constexpr (is_list<T>) {
      spec = declare<typename T::value_type>(name, help, range);
      spec.list = true;
    } else if constexpr (std::is_same_v<T, bool>) {
      spec.type = OptionType::boolean;
    } else if constexpr (std::is_arithmetic_v<T>) {
      spec.type = std::is_integral_v<T> ? OptionType::integer : OptionType::number;
      spec.range.min = std::max(range.min, static_cast<double>(std::numeric_limits<T>::lowest()));
      spec.range.max = std::min(range.max, static_cast<double>(std::numeric_limits<T>::max()));
    } else if constexpr (std::is_same_v<T, Duration>) {
      spec.type = OptionType::duration;
    } else if constexpr (std::is_same_v<T, std::filesystem::path>) {
      spec.type = OptionType::path;
    }
    return spec;
  }

  template <class T>
  static std::vector<Value> encode(const T& value) {
    if constexpr (is_list<T>) {
      std::vector<Value> values;
      values.reserve(value.size());
      for (const auto& item : value) values.push_back(encode<typename T::value_type>(item).front());
      return values;
    } else if constexpr (std::is_same_v<T, bool>)
      return {Value(value)};
    else if constexpr (std::is_integral_v<T>)
      return {Value(static_cast<std::int64_t>(value))};
    else if constexpr (std::is_same_v<T, float>)
      return {Value(as_written(value))};
    else if constexpr (std::is_floating_point_v<T>)
      return {Value(static_cast<double>(value))};
    else if constexpr (std::is_same_v<T, Duration>)
      return {Value(static_cast<std::int64_t>(value.count()))};
    else
      return {Value(std::string(value))};
  }

  template <class T>
  static T decode(const std::vector<Value>& values) {
    if constexpr (is_list<T>) {
      T items;
      items.reserve(values.size());
      for (const Value& value : values) items.push_back(decode<typename T::value_type>({value}));
      return items;
    } else if constexpr (std::is_same_v<T, bool>)
      return std::get<bool>(values.front());
    else if constexpr (std::is_integral_v<T> || std::is_same_v<T, Duration>)
      return static_cast<T>(std::get<std::int64_t>(values.front()));
    else if constexpr (std::is_floating_point_v<T>)
      return static_cast<T>(std::get<double>(values.front()));
    else
      return T(std::get<std::string>(values.front()));
  }
};

}  // namespace muster
