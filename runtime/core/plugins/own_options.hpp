#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/job/setting.hpp"

namespace muster {

class Catalog;
class OptionReader;

/// The `components` of site.yml or server.yml: the options that a machine gives to a type, whatever the job says. A
/// value may be `{env: NAME}` or `{file: PATH}`, which is read when it is needed, and is then kept secret.
class OwnOptions {
 public:
  /// Paths start from `folder`. Throws InputError.
  static OwnOptions read(OptionReader& file, const std::filesystem::path& folder);

  /// From the YAML of such a mapping alone, for a test.
  static OwnOptions parse(const std::string& mapping);

  /// The type's options, with their values read. Nothing if it has none. Throws InputError, which shows no value.
  std::optional<Setting> of(const std::string& type) const;
  std::vector<std::string> types() const;
  /// Reads every value, and looks for misspelt types. Throws InputError.
  void check(Catalog& catalog) const;
  /// Throws InputError for a type that is unknown and looks like a misspelling, as of one of those that are `used`.
  void check_spelling(Catalog& catalog, const std::set<std::string>& used) const;
  /// Moves the values out of this process's environment, so that no script inherits them. Call it before any thread
  /// starts.
  void take_from_environment();

 private:
  Setting by_type_;
};

/// Puts a machine's `own` options into a component's entry. Returns the dotted names of those that had another value.
std::vector<std::string> lay_over(Setting& entry, const Setting& own);

}  // namespace muster
