#pragma once

#include <filesystem>
#include <string>

#include "core/base/disk.hpp"
#include "core/tensor/durable_state.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// One site's durable state for one job, as a file for each version. A result names the version that its task left,
/// and the server hands that name back only once the result counts, so a version is provisional until then.
class StateFolder {
 public:
  explicit StateFolder(std::filesystem::path folder, Disk& disk = real_disk())
      : folder_(std::move(folder)), disk_(disk) {}

  /// An empty version is no state. Throws Error if it is missing or damaged.
  DurableState load(const std::string& version) const;
  /// Returns the new version, once it is on the disk.
  std::string save(const proto::Task& task, const DurableState& state) const;
  /// Removes what earlier rounds left and `task` does not name.
  void prune(const proto::Task& task) const;

 private:
  std::filesystem::path folder_;
  Disk& disk_;
  mutable bool settled_ = false;
};

}  // namespace muster
