#include "wire/file_set.hpp"

#include <fmt/format.h>

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "core/base/file.hpp"

namespace muster {

void FileSet::add(const std::string& path, const Bytes& bytes, const std::string& digest) {
  proto::FileEntry& entry = *list.add_files();
  entry.set_path(path);
  entry.set_size(bytes.size());
  entry.set_sha256(digest);
  contents.append(bytes);
}

void FileSet::add_digests() {
  for (std::size_t place = 0; proto::FileEntry& entry : *list.mutable_files()) {
    const Bytes& bytes = contents.parts().at(place++);
    if (entry.sha256().empty()) entry.set_sha256(sha256(bytes));
  }
}

proto::FileList lacking_in(const std::filesystem::path& folder, const proto::FileList& list) {
  proto::FileList lacking;
  for (const proto::FileEntry& entry : list.files()) {
    const std::filesystem::path path = path_inside(folder, entry.path());
    if (!is_regular_file(symlink_status(path)) || file_size(path) != entry.size() ||
        sha256(file_bytes(path)) != entry.sha256())
      *lacking.add_files() = entry;
  }
  return lacking;
}

void unpack_files(const proto::FileList& list, const Bytes& contents, const std::filesystem::path& folder) {
  std::size_t offset = 0;
  for (const proto::FileEntry& entry : list.files()) {
    const std::filesystem::path path = path_inside(folder, entry.path());
    if (entry.size() > contents.size() - offset)
      throw InputError(fmt::format("the contents of {} are cut short", entry.path()));
    const Bytes bytes = contents.slice(std::exchange(offset, offset + entry.size()), entry.size());
    if (!entry.sha256().empty() && sha256(bytes) != entry.sha256()) throw DigestMismatch(entry.path());
    write_file(path, bytes);
  }
  if (offset != contents.size()) throw InputError("there are more contents than files");
}

}  // namespace muster
