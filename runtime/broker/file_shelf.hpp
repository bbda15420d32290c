#pragma once

#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "core/base/clock.hpp"
#include "wire/file_set.hpp"
#include "wire/http.hpp"

namespace muster {

/// What a route that lists files has to give.
struct FileOffer {
  /// The reply that has the list.
  std::string control;
  FileSet files;
};

/// The rest of the file that the request names.
Outgoing rest_of(const Bytes& file, const proto::JobRequest& request);

/// Keeps the files that have been listed for as long as they are being fetched, so that they are made once, and outlast
/// the job's next commit. Safe from any thread.
class FileShelf {
 public:
  /// The list, or the file that the request names. Callers with the same `key` must have a right to the same files.
  /// `make` is called for each list, and for a file that is no longer kept. Throws Refusal if there is no such file.
  Outgoing serve(const std::string& key, const proto::JobRequest& request, const std::function<FileOffer()>& make);
  /// Lets go of what has not been asked for in a minute.
  void sweep();
  void forget(const std::string& job);

 private:
  struct Entry {
    std::string key;
    std::string job;
    std::string control;
    /// By digest.
    std::map<std::string, Bytes> files;
    Instant used;
  };
  std::optional<Bytes> find(const std::string& key, const proto::JobRequest& request);

  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace muster
