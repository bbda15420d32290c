#include "core/job/setting.hpp"

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <set>
#include <sstream>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <yaml-cpp/emitter.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <muster/error.hpp>

#include "core/base/file.hpp"

namespace muster {
namespace {

using Form = Setting::Form;

constexpr std::size_t max_depth = 32;
/// In bytes, with aliases expanded.
constexpr std::size_t max_weight = std::size_t{64} << 20U;

std::size_t weight(const Setting& setting) {
  std::size_t total = sizeof(Setting) + setting.text.size() + setting.key.size() + setting.where.size();
  for (const Setting& item : setting.items) total += weight(item);
  return total;
}

std::size_t depth(const Setting& setting) {
  std::size_t deepest = 0;
  for (const Setting& item : setting.items) deepest = std::max(deepest, depth(item) + 1);
  return deepest;
}

/// Turns a map's alternating keys and values into keyed entries, and applies YAML's `<<` merges.
void pair_up(Setting& map) {
  std::list<Setting> flat = std::exchange(map.items, {});
  std::list<Setting> merged;
  std::set<std::string> seen;
  for (auto key = flat.begin(); key != flat.end(); std::advance(key, 2)) {
    if (key->form != Form::scalar) throw InputError(key->where + ": a key must be plain text");
    Setting& value = *std::next(key);
    if (!seen.insert(key->text).second)
      throw InputError(fmt::format("{}: the key \"{}\" appears twice", key->where, key->text));
    value.key = key->text;
    value.where = key->where;
    if (value.key != "<<")
      map.items.push_back(std::move(value));
    else if (value.form == Form::list)
      merged = std::move(value.items);
    else
      merged.push_back(std::move(value));
  }
  for (Setting& source : merged) {
    if (source.form != Form::map) throw InputError(source.where + ": only a mapping can be merged with <<");
    for (Setting& entry : source.items)
      if (seen.insert(entry.key).second) map.items.push_back(std::move(entry));
  }
}

/// Builds the tree from the parser's events, because yaml-cpp's own tree hides repeated keys and shares aliases.
class TreeBuilder final : public YAML::EventHandler {
 public:
  TreeBuilder(std::string name, bool numbered) : name_(std::move(name)), numbered_(numbered) { open_.emplace_back(); }

  std::list<Setting>& documents() { return open_.front().first.items; }
  std::string where(const YAML::Mark& mark) const {
    return numbered_ ? fmt::format("{}:{}", name_, std::max(mark.line, 0) + 1) : name_;
  }

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { finish({.where = where(mark)}, anchor); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    finish({.form = Form::scalar, .text = value, .where = where(mark)}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto target = anchors_.find(anchor);
    if (target == anchors_.end()) throw InputError(where(mark) + ": an alias cannot refer to what contains it");
    check_depth(mark, depth(target->second));
    charge(target->second);
    open_.back().first.items.push_back(target->second);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    begin(Form::list, mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    begin(Form::map, mark, anchor);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

 private:
  void check_depth(const YAML::Mark& mark, std::size_t more) const {
    if (open_.size() + more > max_depth)
      throw InputError(fmt::format("{}: nested more than {} levels deep", where(mark), max_depth));
  }

  void charge(const Setting& setting) {
    weight_ += weight(setting);
    if (weight_ > max_weight) throw InputError(name_ + ": too large, with its aliases expanded");
  }

  void begin(Form form, const YAML::Mark& mark, YAML::anchor_t anchor) {
    check_depth(mark, 0);
    open_.emplace_back(Setting{.form = form, .where = where(mark)}, anchor);
    charge(open_.back().first);
  }

  void end() {
    auto [setting, anchor] = std::move(open_.back());
    open_.pop_back();
    if (setting.form == Form::map) pair_up(setting);
    finish(std::move(setting), anchor);
  }

  void finish(Setting setting, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor || setting.items.empty()) charge(setting);
    if (anchor != YAML::NullAnchor) anchors_[anchor] = setting;
    open_.back().first.items.push_back(std::move(setting));
  }

  std::string name_;
  bool numbered_;
  std::vector<std::pair<Setting, YAML::anchor_t>> open_;
  std::map<YAML::anchor_t, Setting> anchors_;
  std::size_t weight_ = 0;
};

/// Shows the line that a syntax error is in, and names what is wrong with it where the eye cannot see it.
std::string show_line(const std::string& text, int number) {
  std::istringstream lines(text);
  std::string line;
  for (int i = 0; i <= number; ++i) std::getline(lines, line);
  if (line.ends_with('\r')) line.pop_back();
  if (line.find('\r') != std::string::npos) return "; its lines end in a bare CR, so save it with LF or CRLF";
  if (text.find("\xC2\xA0") != std::string::npos)
    return "; the file has a non-breaking space, so type that as a plain one";
  if (line.starts_with("```")) return "; remove the lines with ```";
  if (line.substr(0, line.find_first_not_of(" \t")).find('\t') != std::string::npos)
    return "; indent with spaces, not tabs";
  return line.empty() ? "" : fmt::format(", in: {:.100}", line);
}

Setting parse(const std::string& text, const std::string& name, bool numbered) {
  // yaml-cpp reads all open brackets into memory before it reports the first.
  for (std::size_t open = 0; const char letter : text) {
    if (letter == '[' || letter == '{') ++open;
    if ((letter == ']' || letter == '}') && open > 0) --open;
    if (open > 10'000) throw InputError(fmt::format("{}: nested more than {} levels deep", name, max_depth));
  }
  TreeBuilder builder(name, numbered);
  try {
    std::istringstream stream(text);
    YAML::Parser parser(stream);
    // At a stray comma, it finds empty documents for ever.
    while (parser.HandleNextDocument(builder))
      if (builder.documents().size() > 100)
        throw InputError(builder.documents().back().where +
                         ": not valid YAML: a value cannot begin with a comma, unless it is in quotes");
  } catch (const YAML::Exception& error) {
    throw InputError(fmt::format("{}: not valid YAML: {}{}", builder.where(error.mark), error.msg,
                                 show_line(text, error.mark.line)));
  }
  std::list<Setting>& documents = builder.documents();
  documents.remove_if([](const Setting& document) { return document.form == Form::null; });
  if (documents.size() > 1)
    throw InputError(std::next(documents.begin())->where + ": a second YAML document begins; there can be only one");
  return documents.empty() ? Setting{.where = name} : std::move(documents.front());
}

void emit(YAML::Emitter& out, const Setting& setting) {
  if (setting.form == Form::null) {
    out << YAML::Null;
  } else if (setting.form == Form::scalar) {
    out << setting.text;
  } else {
    const bool is_map = setting.form == Form::map;
    if (setting.items.empty() || (!is_map && depth(setting) == 1)) out << YAML::Flow;
    out << (is_map ? YAML::BeginMap : YAML::BeginSeq);
    for (const Setting& item : setting.items) {
      if (is_map) out << YAML::Key << item.key << YAML::Value;
      emit(out, item);
    }
    out << (is_map ? YAML::EndMap : YAML::EndSeq);
  }
}

/// The child that one part of a `--set` path names, added if it is new.
Setting& descend(Setting& parent, const std::string& part, const std::string& origin) {
  if (parent.form == Form::scalar)
    throw InputError(fmt::format("{}: \"{}\" is a single value, so it has no \"{}\"", origin, parent.key, part));
  if (parent.form != Form::list) {
    Setting* child = parent.find(part);
    return child != nullptr ? *child : parent.put(part, {.where = origin});
  }
  std::size_t index = 0;
  const auto [end, fault] = std::from_chars(part.data(), part.data() + part.size(), index);
  if (fault != std::errc() || end != part.data() + part.size() || index > parent.items.size())
    throw InputError(fmt::format("{}: \"{}\" is a list of {}, counted from 0, so it has no \"{}\"", origin, parent.key,
                                 parent.items.size(), part));
  return index == parent.items.size() ? parent.add({.where = origin})
                                      : *std::next(parent.items.begin(), static_cast<std::ptrdiff_t>(index));
}

}  // namespace

Setting* Setting::find(std::string_view name) { return const_cast<Setting*>(std::as_const(*this).find(name)); }

const Setting* Setting::find(std::string_view name) const {
  if (form != Form::map) return nullptr;
  const auto found = std::ranges::find(items, name, &Setting::key);
  return found == items.end() ? nullptr : &*found;
}

Setting& Setting::put(const std::string& name, Setting value) {
  form = Form::map;
  value.key = name;
  Setting* present = find(name);
  return present != nullptr ? *present = std::move(value) : items.emplace_back(std::move(value));
}

Setting& Setting::add(Setting value) {
  form = Form::list;
  return items.emplace_back(std::move(value));
}

Setting parse_yaml(const std::string& text, const std::string& name) { return parse(text, name, true); }

Setting load_yaml(const std::filesystem::path& file) { return parse_yaml(read_text(file), file.string()); }

std::string to_yaml(const Setting& setting) {
  YAML::Emitter out;
  emit(out, setting);
  return std::string(out.c_str()) + "\n";
}

std::string canonical(const Setting& setting, const std::set<std::string>& ignored, const std::string& path) {
  if (setting.form == Setting::Form::scalar) return fmt::format("{:?}", setting.text);
  const bool is_list = setting.form == Setting::Form::list;
  std::vector<std::string> items;
  for (const Setting& item : setting.items) {
    if (is_list)
      items.push_back(canonical(item, ignored, path));
    else if (!ignored.contains(path + item.key))
      items.push_back(fmt::format("{:?}:{}", item.key, canonical(item, ignored, path + item.key + ".")));
  }
  if (is_list && items.size() == 1) return items.front();
  if (!is_list) std::ranges::sort(items);
  return fmt::format("[{}]", fmt::join(items, ","));
}

void apply_override(Setting& root, const std::string& assignment) {
  const std::size_t equals = assignment.find('=');
  const std::string path = assignment.substr(0, equals);
  const std::string origin = "--set " + path;
  if (equals == std::string::npos || path.empty())
    throw InputError(origin + ": expected PATH=VALUE, as in server.controllers.0.rounds=20");
  if (std::cmp_greater(std::ranges::count(path, '.'), max_depth)) throw InputError(origin + ": the path is too long");
  Setting* target = &root;
  for (const auto part : std::views::split(path, '.'))
    target = &descend(*target, std::string(part.begin(), part.end()), origin);
  Setting value = parse(assignment.substr(equals + 1), origin, false);
  value.key = target->key;
  *target = std::move(value);
}

}  // namespace muster
