#pragma once

#include <filesystem>
#include <functional>
#include <set>

#include "client/client.hpp"
#include "wire/file_set.hpp"

namespace muster {

/// A request to a route that answers with a list of files, which are then fetched from it one by one.
struct FileSource {
  Client& client;
  std::string_view route;
  proto::JobRequest request;
  std::stop_token stop;

  /// The reply that has the list. It bears a cut connection.
  template <class Reply>
  Reply list() const {
    Reply reply;
    if (!reply.ParseFromString(control())) throw Error("the server's list of files is malformed");
    return reply;
  }
  std::string control() const;
};

/// A folder of files that are named by their digests. One that is there is not fetched again, and one whose transfer
/// was cut goes on where it stopped, also in a later process. Threads and processes may share the folder.
class FileCache {
 public:
  explicit FileCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  /// Throws DigestMismatch if the source has other contents, and what the client throws once cuts let nothing through.
  Bytes fetch(const FileSource& source, const proto::FileEntry& file) const;
  /// The file if it is here, without reading it to check it.
  std::optional<Bytes> find(const proto::FileEntry& file) const;
  /// Brings those of the files that `folder` lacks there, as copies. One whose path fits `growing`, and which has only
  /// grown, is appended to, so that a program that has it open sees the rest.
  void unpack(const FileSource& source, const proto::FileList& files, const std::filesystem::path& folder,
              const std::vector<std::string>& growing = {}) const;

  /// Removes all but the digests that `wanted` returns. No fetch runs meanwhile.
  void keep_only(const std::function<std::set<std::string>()>& wanted) const;
  /// Removes what nobody has asked for in this time.
  void drop_unused_for(Duration time) const;

 private:
  std::filesystem::path path_of(const proto::FileEntry& file) const;
  void drop(const std::function<bool(const std::filesystem::path&)>& unwanted) const;

  std::filesystem::path folder_;
};

/// Calls `transfer` again after a cut, unless three in a row have not changed its `progress`.
void through_cuts(const std::function<void()>& transfer, const std::function<std::size_t()>& progress,
                  const std::stop_token& stop);

}  // namespace muster
