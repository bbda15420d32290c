#pragma once

#include <atomic>
#include <filesystem>
#include <set>
#include <string>

#include "core/base/blob.hpp"
#include "core/base/disk.hpp"
#include "store/records.pb.h"

namespace muster {

/// One job's immutable, uniquely named files. A blob counts only once a record in the store names it.
class BlobFolder {
 public:
  /// A blob up to this size lies in the record that refers to it, which saves a commit two of its three syncs.
  static constexpr std::size_t largest_in_record = std::size_t{64} << 10U;

  explicit BlobFolder(std::filesystem::path folder, Disk& disk = real_disk())
      : folder_(std::move(folder)), disk_(disk) {}

  /// Returns once any file is on the disk. `digest` is its SHA-256. A failure leaves nothing behind.
  proto::BlobRef put(const Blob& blob, const std::string& digest) const;
  /// The bytes stay readable even if the blob is then removed. Throws Error if it is missing or of the wrong size.
  Bytes open(const proto::BlobRef& blob) const;
  /// The same, after checking its digest.
  Bytes open_verified(const proto::BlobRef& blob) const;
  std::set<std::string> names() const;
  void remove(const std::string& name) const;

 private:
  std::filesystem::path folder_;
  Disk& disk_;
  mutable std::atomic<bool> settled_ = false;
};

}  // namespace muster
