#pragma once

#include <filesystem>
#include <list>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include <muster/options.hpp>

#include "core/job/setting.hpp"

namespace muster {

class Catalog;
struct ComponentType;

/// The key that names a component's type.
constexpr std::string_view type_key(ComponentKind kind) { return kind == ComponentKind::dataset ? "format" : "type"; }

/// The options that a retune can set in every component of this kind that has them.
std::vector<std::string> usually_retunable(ComponentKind kind);

/// An entry names a type that no loaded plugin has.
class UnknownType : public InputError {
 public:
  using InputError::InputError;
};

/// One key in the reference of a component or a file.
struct OptionRow {
  enum class Form { unknown, value, secret, mapping, list, component };

  /// Its dotted path, in which N stands for a place in a list and NAME for a name of the user's choice.
  std::string name;
  /// What it takes, in words.
  std::string value;
  /// The default as YAML, or "required", or empty.
  std::string fallback;
  std::string help;
  Form form = Form::unknown;
  /// For a value.
  OptionSpec spec;
  /// For a component.
  ComponentKind kind = ComponentKind::shared;
};

/// Steers code that reads options from an empty mapping, only to declare them. Which options it reads can depend on a
/// choice, or on the form that another option has. Each such question is a fork, whose answers count from 0.
struct OptionForks {
  /// For this reading. Any other fork gets the answer 0.
  std::map<std::string, std::size_t> answers;
  /// The forks that the reading has met, each with its number of answers.
  std::map<std::string, std::size_t> met;
};

/// The name of a site, or a glob, with the place in a file where it stands.
struct SiteName {
  std::string name;
  std::string where;
  /// Whether an edge's name fits too.
  bool may_be_edge = false;
};

/// What a component has declared about its options, by their dotted paths within its entry.
struct OptionTraits {
  std::set<std::string> retunable;
  std::map<std::string, std::size_t> sites_needed;
  std::set<std::string> harmless;
  /// Not options but files, by their paths in the job's folder.
  std::set<std::string> server_files;
  std::vector<SiteName> site_names;
  /// Those to which this machine's `components` gives another value than the entry, each as "OPTION of TYPE".
  std::set<std::string> replaced;
};

/// What all the readers of one file share.
struct OptionSource {
  /// Where relative paths start.
  std::filesystem::path folder;
  /// Whether paths must stay inside that folder, as a job's must.
  bool confined = false;
  /// Whether the folder is a site's copy of a job, which can lack the files that stay at the server.
  bool at_site = false;
  Catalog* catalog = nullptr;
  /// The types that may be built, as patterns. Null for any.
  const std::vector<std::string>* types = nullptr;
  /// Whether what is built will run, and so needs its secrets.
  bool runs = false;
  /// Set while options are read only to declare them.
  OptionForks* describing = nullptr;
  /// Every component built, nested ones included, in order of completion.
  std::vector<std::shared_ptr<Component>> built;
  /// The kind of the outermost component that is being built.
  ComponentKind building = ComponentKind::shared;
  OptionTraits declared;
};

/// Options over one YAML mapping. It writes each default that it uses into the mapping.
class OptionReader final : public Options {
 public:
  /// `subject` names the mapping in messages, as in "a site".
  OptionReader(Setting& setting, std::string subject, OptionSource& source);

  OptionReader& section(std::string_view name, std::string_view help) override;
  OptionReader* optional_section(std::string_view name, std::string_view help) override;
  std::vector<Options*> sections(std::string_view name, std::string_view help) override;
  std::vector<std::pair<std::string, Options*>> named_sections(std::string_view name, std::string_view help) override;

  std::optional<std::string> secret(std::string_view name, std::string_view help) override;
  bool is_mapping(std::string_view name) const override;
  std::vector<std::string> keys() const override;
  void retunable(std::string_view name) override;
  void needs_sites(std::string_view name, std::size_t count) override;
  void harmless(std::string_view name) override;
  void names_sites(std::string_view name, const std::vector<std::string>& sites) override;
  bool server_file(std::string_view name) override;

  /// Declares a key whose value the caller reads by itself. Null if it is absent or empty.
  Setting* take(std::string_view name);
  /// Declares a key that the component is not to see.
  void withhold(std::string_view name);
  /// The items of such a value, which must be a list or a map.
  std::vector<Setting*> take_items(std::string_view name, Setting::Form form, std::string_view help = {});
  /// Declares that a component's entry stands at `path`, and returns a reader for the keys that all such entries have.
  /// Null unless the source is describing.
  OptionReader* describe_entry(const std::string& path, ComponentKind kind, std::string_view help);
  const OptionSource& source() const { return source_; }

  /// Builds the component that this mapping's type names from the rest of it, and finishes.
  std::shared_ptr<Component> construct(ComponentKind kind);
  /// Throws InputError for a key that nobody declared, here or below, and then for a required one that is missing.
  void finish() const;
  std::vector<OptionRow> rows() const;

 private:
  std::optional<std::vector<Value>> read(const OptionSpec& spec) override;
  std::shared_ptr<Component> build(ComponentKind kind, std::string_view name, std::string_view default_type,
                                   std::string_view help) override;
  std::string locate(std::string_view name) const override;

  /// Null if it is absent or withheld.
  Setting* given(std::string_view name) const {
    return !name.empty() && name == withheld_ ? nullptr : setting_.find(name);
  }
  /// The answer at one of the source's forks, out of `count`. It is 0 unless the source is describing.
  std::size_t fork(std::string_view question, std::string_view name, std::size_t count = 2) const;
  /// The rest of construct(), once the mapping has this machine's own options.
  std::shared_ptr<Component> make(const ComponentType& type);
  Value convert(const OptionSpec& spec, const Setting& setting) const;
  OptionReader& child(Setting& setting, std::string subject, std::string prefix);
  /// Whether `--set PATH=null` has taken back an option that the component does not have.
  bool is_taken_back(const Setting& entry) const;
  void reject_unknown() const;
  /// Throws if an option that nothing has read is nearly `name`.
  void reject_misspelt(const std::string& name) const;
  void reject_missing() const;

  Setting& setting_;
  std::string subject_;
  OptionSource& source_;
  /// What stands before this reader's names in its parent's rows.
  std::string prefix_;
  /// The same, from the outermost reader on.
  std::string path_;
  std::string withheld_;
  std::vector<OptionRow> declared_;
  std::vector<OptionRow> missing_;
  std::list<OptionReader> children_;
};

}  // namespace muster
