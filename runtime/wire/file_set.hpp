#pragma once

#include <filesystem>
#include <string>

#include <muster/error.hpp>

#include "core/base/blob.hpp"
#include "wire/messages.pb.h"

namespace muster {

/// Files on their way between folders: a list, and their contents end to end.
struct FileSet {
  proto::FileList list;
  Blob contents;

  /// `digest` is the SHA-256 that the receiver should check. Without one, it checks none.
  void add(const std::string& path, const Bytes& bytes, const std::string& digest = {});
  /// Gives each file that has no digest one.
  void add_digests();
};

/// Those of the files that `folder` does not have with the same digest.
proto::FileList lacking_in(const std::filesystem::path& folder, const proto::FileList& list);

class DigestMismatch : public Error {
 public:
  explicit DigestMismatch(const std::string& path)
      : Error(path + " does not match its digest: it has been changed or damaged") {}
};

/// Writes the files into `folder`. Throws InputError for a path that leads outside it, or for sizes that do not add
/// up, and DigestMismatch for contents that do not match their digest. A file that fails a check is never written.
void unpack_files(const proto::FileList& list, const Bytes& contents, const std::filesystem::path& folder);

}  // namespace muster
