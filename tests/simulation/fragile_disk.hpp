#pragma once

#include <map>
#include <optional>

#include "core/base/disk.hpp"
#include "support/chance.hpp"

namespace muster::test {

/// One machine's disk, in memory, which keeps apart what has been synced and what has not.
///
/// The process that uses it can be made to die at any change. From then on every call fails, so nothing that the dead
/// process still does has any effect. After a kill, the next process sees all that was written. After a loss of power,
/// each write and each change to a folder that was not synced is kept, torn or undone by chance.
class FragileDisk final : public Disk {
 public:
  struct Node;

  explicit FragileDisk(Chance& chance);

  /// The process dies in the place of its `count`th change from now, counted from 0.
  void die_after(std::size_t count) { changes_left_ = count; }
  bool doomed() const { return changes_left_.has_value(); }
  void die() { dead_ = true; }
  bool dead() const { return dead_; }
  /// Starts the next process.
  void restart(bool power_lost);

  std::unique_ptr<NewFile> create(const std::filesystem::path& path, unsigned mode) override;
  Bytes read(const std::filesystem::path& path) override;
  bool exists(const std::filesystem::path& path) override;
  std::vector<std::string> list(const std::filesystem::path& folder) override;
  void make_folder(const std::filesystem::path& folder) override;
  void rename(const std::filesystem::path& from, const std::filesystem::path& to) override;
  void remove(const std::filesystem::path& path) override;
  void sync_folder(const std::filesystem::path& folder) override;
  std::shared_ptr<void> lock(const std::filesystem::path& /*folder*/) override { return nullptr; }

  // For files that change in place, as a database's do.

  /// Makes the file if need be.
  std::shared_ptr<Node> open(const std::filesystem::path& path);
  const std::string& contents(const Node& file) const;
  void write(Node& file, std::size_t offset, std::string bytes);
  void truncate(Node& file, std::size_t size);
  void sync(Node& file);

 private:
  void require_alive() const;
  /// Comes before each change, and may be the process's end.
  void begin_change();
  std::shared_ptr<Node> find(const std::filesystem::path& path) const;
  Node& at(const std::filesystem::path& path) const;
  /// Points `name` in its folder at `node`, or with null removes it. In the same step it removes `former`, if given.
  void link(const std::filesystem::path& path, std::shared_ptr<Node> node, std::string former = {});
  void lose_power(Node& node);

  Chance& chance_;
  std::shared_ptr<Node> root_;
  std::size_t nodes_ = 0;
  std::optional<std::size_t> changes_left_;
  bool dead_ = false;
};

}  // namespace muster::test
