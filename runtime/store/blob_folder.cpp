#include "store/blob_folder.hpp"

#include <fmt/format.h>

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"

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
  if (fs::create_directories(folder_)) sync_folder(folder_.parent_path());
  try {
    File::create(folder_ / stored.name()).write_synced(blob);
    sync_folder(folder_);
  } catch (const Error&) {
    fs::remove(folder_ / stored.name());
    throw;
  }
  return stored;
}

Bytes BlobFolder::open(const proto::BlobRef& blob) const {
  if (blob.name().empty()) return Bytes::copy_of(blob.contents());
  const fs::path path = folder_ / blob.name();
  if (!fs::exists(path)) throw Error(path.string() + " is missing");
  Bytes bytes = file_bytes(path);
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
  std::set<std::string> names;
  if (fs::exists(folder_))
    for (const auto& entry : fs::directory_iterator(folder_)) names.insert(entry.path().filename());
  return names;
}

void BlobFolder::remove(const std::string& name) const { fs::remove(folder_ / name); }

}  // namespace muster
