#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace muster::cli {

/// Keeps a command from destroying what it did not make. Each file that it writes gets an extended attribute with the
/// command's name and the file's size and time, by which a later run knows its own earlier output, if unchanged.
class OutputGuard {
 public:
  /// `inputs` are files and folders that the command reads.
  OutputGuard(std::string command, std::vector<std::filesystem::path> inputs, bool overwrite)
      : command_(std::move(command)), inputs_(std::move(inputs)), overwrite_(overwrite) {}

  /// Throws InputError if writing the file would lose an input, or without `overwrite` anything but such an output.
  void check(const std::filesystem::path& file) const;
  /// Call it once the file is written.
  void mark(const std::filesystem::path& file) const;

 private:
  std::string stamp_of(const std::filesystem::path& file) const;

  std::string command_;
  std::vector<std::filesystem::path> inputs_;
  bool overwrite_;
};

}  // namespace muster::cli
