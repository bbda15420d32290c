#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/job/option_reader.hpp"

namespace muster {

/// A component as a file describes it, not yet built. It points into that file's tree of settings.
struct ComponentEntry {
  ComponentKind kind;
  Setting* setting = nullptr;
  /// The file's folder, and whether paths must stay inside it.
  std::filesystem::path folder;
  bool confined = false;
  /// Patterns. Only executors and filters can narrow them.
  std::vector<std::string> tasks{"*"};
  std::vector<std::string> sites{"*"};
  /// Tasks that its patterns do not take, since they are a helper's.
  std::vector<std::string> except;
  /// A model's `buffers` and `frozen`.
  std::vector<std::string> buffers;
  std::vector<std::string> frozen;
  /// The types that a site's policy allows for it, and for any nested in it. Null for all.
  const std::vector<std::string>* types = nullptr;
  /// A filter of the site's own policy, rather than of the job.
  bool imposed = false;
  /// See OptionSource::at_site.
  bool at_site = false;
  /// For a filter, a digest of the entry as it is written, before any default has been filled in.
  std::string digest;
  /// It is built to run, and not only to be checked.
  bool runs = false;

  static ComponentEntry of(ComponentKind kind, Setting& setting, const OptionSource& source);

  /// Empty if the entry names none.
  std::string type() const;
  bool takes(const std::string& task) const;
  /// The value of its key `dataset`, which can be read without building it. Empty if it has none.
  std::string dataset() const;
  /// Its key, in a mapping by name.
  const std::string& id() const { return setting->key; }
  /// Adds the component, and any nested in it, to `listeners`. Throws InputError, with file and line.
  std::shared_ptr<Component> build(Catalog& catalog, std::vector<std::shared_ptr<Component>>& listeners,
                                   OptionTraits* declared = nullptr) const;
  /// Builds one only to ask about its traits, and leaves the entry as it is. Null if it cannot be built on this
  /// machine.
  std::shared_ptr<Component> try_build(Catalog& catalog, OptionTraits* declared = nullptr) const;
  /// A copy of its settings with the defaults and the paths that building it gives them, if it can be built.
  Setting filled(Catalog& catalog, OptionTraits* declared = nullptr) const;
  /// A text that two entries share if they treat data in the same way: it has the defaults, and lacks `sites`,
  /// `dataset`, an executor's `tasks`, and the options that the component calls harmless.
  std::string recipe(Catalog& catalog) const;
};

/// A model's `weights: {from_job: ID}`.
struct EarlierWeights {
  std::string job;
  /// The split whose best model is meant. Empty for the last model.
  std::string best;

  static EarlierWeights read(Options& weights);
};

/// Whether a model's entry has `weights: {from_job: ID}`, or what is probably meant as that. The runtime then takes
/// that option, and the component does not see it.
bool starts_from_job(const Setting& model);

/// The entries under `name`: a mapping by name for datasets and shared components, and otherwise a list.
std::vector<ComponentEntry> read_entries(OptionReader& parent, std::string_view name, ComponentKind kind,
                                         std::string_view help);

/// While a file's keys are being described, declares those that an entry at `path` has whatever its type.
void describe_entry(OptionReader& parent, const std::string& path, ComponentKind kind, std::string_view help);

}  // namespace muster
