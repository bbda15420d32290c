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
};

class DigestMismatch : public Error {
 public:
  using Error::Error;
};

/// Writes the files into `folder`. Throws InputError for a path that leads outside it, or for sizes that do not add
/// up, and DigestMismatch for contents that do not match their digest. A file that fails a check is never written.
void unpack_files(const proto::FileList& list, const Bytes& contents, const std::filesystem::path& folder);

}  // namespace muster
