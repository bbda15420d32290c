#include "store/blob_folder.hpp"

#include <fmt/format.h>

#include <muster/error.hpp>

#include "core/base/digest.hpp"

namespace muster {

namespace fs = std::filesystem;

proto::BlobRef BlobFolder::put(const Blob& blob, const std::string& digest) const {
  proto::BlobRef stored;
  stored.set_size(blob.size());
  stored.set_sha256(digest);
  if (blob.size() <= largest_in_record) {
    stored.set_contents(blob.joined().text());
    return stored;
  }
  stored.set_name(random_name());
  if (!settled_) disk_.settle_folder(folder_);
  settled_ = true;
  try {
    const std::unique_ptr<Disk::NewFile> file = disk_.create(folder_ / stored.name(), 0644);
    file->write(blob);
    file->sync();
    disk_.sync_folder(folder_);
  } catch (const Error&) {
    disk_.remove(folder_ / stored.name());
    throw;
  }
  return stored;
}

Bytes BlobFolder::open(const proto::BlobRef& blob) const {
  if (blob.name().empty()) return Bytes::copy_of(blob.contents());
  const fs::path path = folder_ / blob.name();
  if (!disk_.exists(path)) throw Error(path.string() + " is missing");
  Bytes bytes = disk_.read(path);
  if (bytes.size() != blob.size())
    throw Error(
        fmt::format("{} is damaged: it has {} bytes, but {} were stored", path.string(), bytes.size(), blob.size()));
  return bytes;
}

Bytes BlobFolder::open_verified(const proto::BlobRef& blob) const {
  Bytes bytes = open(blob);
  if (sha256(bytes) != blob.sha256())
    throw Error(fmt::format("{} is damaged: it does not match its digest",
                            blob.name().empty() ? "a checkpoint in the database" : (folder_ / blob.name()).string()));
  return bytes;
}

std::set<std::string> BlobFolder::names() const {
  const std::vector<std::string> names = disk_.list(folder_);
  return {names.begin(), names.end()};
}

void BlobFolder::remove(const std::string& name) const { disk_.remove(folder_ / name); }

}  // namespace muster
