#include "simulation/fragile_disk.hpp"

#include <algorithm>

#include <muster/error.hpp>

namespace muster::test {

namespace fs = std::filesystem;

/// A file or a folder: what a process sees of it, what is on the platter, and the changes that lie between the two.
struct FragileDisk::Node {
  using Entries = std::map<std::string, std::shared_ptr<Node>>;

  struct Write {
    std::size_t offset = 0;
    /// With none, the file is cut at `offset`.
    std::optional<std::string> bytes;

    void apply_to(std::string& contents) const {
      if (!bytes) return contents.resize(offset);
      if (contents.size() < offset) contents.resize(offset);
      contents.replace(offset, bytes->size(), *bytes);
    }
  };

  struct Link {
    std::string name;
    std::shared_ptr<Node> node;
    std::string former;

    void apply_to(Entries& entries) const {
      entries.erase(former);
      entries.erase(name);
      if (node) entries[name] = node;
    }
  };

  /// Files have random names, so whatever draws luck for them goes in the order of these numbers.
  std::size_t number = 0;
  std::string contents;
  std::string synced_contents;
  std::vector<Write> writes;
  Entries entries;
  Entries synced_entries;
  std::vector<Link> links;

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    all.reserve(entries.size());
    for (const auto& [name, node] : entries) all.push_back(name);
    std::ranges::stable_sort(all, {}, [this](const std::string& name) { return entries.at(name)->number; });
    return all;
  }
};

FragileDisk::FragileDisk(Chance& chance) : chance_(chance), root_(std::make_shared<Node>()) {}

void FragileDisk::restart(bool power_lost) {
  if (power_lost) lose_power(*root_);
  dead_ = false;
  changes_left_.reset();
}

void FragileDisk::lose_power(Node& node) {
  for (Node::Write& write : std::exchange(node.writes, {})) {
    if (chance_.one_in(2)) continue;
    if (write.bytes && chance_.one_in(4)) write.bytes->resize(write.bytes->size() / 2);
    write.apply_to(node.synced_contents);
  }
  node.contents = node.synced_contents;
  for (const Node::Link& link : std::exchange(node.links, {}))
    if (chance_.one_in(2)) link.apply_to(node.synced_entries);
  node.entries = node.synced_entries;
  for (const std::string& name : node.names()) lose_power(*node.entries.at(name));
}

void FragileDisk::require_alive() const {
  if (dead_) throw Error("the process is dead");
}

void FragileDisk::begin_change() {
  if (changes_left_ && (*changes_left_)-- == 0) die();
  require_alive();
}

std::shared_ptr<FragileDisk::Node> FragileDisk::find(const fs::path& path) const {
  require_alive();
  std::shared_ptr<Node> node = root_;
  for (const fs::path& part : path.relative_path()) {
    const auto entry = node->entries.find(part);
    if (entry == node->entries.end()) return nullptr;
    node = entry->second;
  }
  return node;
}

FragileDisk::Node& FragileDisk::at(const fs::path& path) const {
  const std::shared_ptr<Node> node = find(path);
  if (!node) throw Error("there is no " + path.string());
  return *node;
}

void FragileDisk::link(const fs::path& path, std::shared_ptr<Node> node, std::string former) {
  begin_change();
  Node& folder = at(path.parent_path());
  folder.links.emplace_back(path.filename(), std::move(node), std::move(former)).apply_to(folder.entries);
}

std::shared_ptr<FragileDisk::Node> FragileDisk::open(const fs::path& path) {
  if (!exists(path)) link(path, std::make_shared<Node>(++nodes_));
  return find(path);
}

const std::string& FragileDisk::contents(const Node& file) const {
  require_alive();
  return file.contents;
}

void FragileDisk::write(Node& file, std::size_t offset, std::string bytes) {
  begin_change();
  file.writes.emplace_back(offset, std::move(bytes)).apply_to(file.contents);
}

void FragileDisk::truncate(Node& file, std::size_t size) {
  begin_change();
  file.writes.emplace_back(size).apply_to(file.contents);
}

void FragileDisk::sync(Node& file) {
  begin_change();
  for (const Node::Write& write : std::exchange(file.writes, {})) write.apply_to(file.synced_contents);
}

std::unique_ptr<Disk::NewFile> FragileDisk::create(const fs::path& path, unsigned /*mode*/) {
  struct Opened final : NewFile {
    Opened(FragileDisk& on, std::shared_ptr<Node> made) : disk(on), node(std::move(made)) {}
    void write(const Blob& blob) override { disk.write(*node, 0, std::string(blob.joined().text())); }
    void sync() override { disk.sync(*node); }

    FragileDisk& disk;
    std::shared_ptr<Node> node;
  };
  if (exists(path)) throw Error(path.string() + " exists");
  return std::make_unique<Opened>(*this, open(path));
}

Bytes FragileDisk::read(const fs::path& path) { return Bytes::copy_of(at(path).contents); }

bool FragileDisk::exists(const fs::path& path) { return find(path) != nullptr; }

std::vector<std::string> FragileDisk::list(const fs::path& folder) {
  return exists(folder) ? at(folder).names() : std::vector<std::string>();
}

void FragileDisk::make_folder(const fs::path& folder) { open(folder); }

void FragileDisk::rename(const fs::path& from, const fs::path& to) { link(to, find(from), from.filename()); }

void FragileDisk::remove(const fs::path& path) {
  if (exists(path)) link(path, nullptr);
}

void FragileDisk::sync_folder(const fs::path& folder) {
  begin_change();
  Node& node = at(folder);
  node.synced_entries = node.entries;
  node.links.clear();
}

}  // namespace muster::test
