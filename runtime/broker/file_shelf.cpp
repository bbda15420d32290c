#include "broker/file_shelf.hpp"

#include <fmt/format.h>

#include "core/base/memory.hpp"

namespace muster {

Outgoing rest_of(const Bytes& file, const proto::JobRequest& request) {
  if (request.offset() > file.size()) throw InputError("the offset lies past the file's end");
  return {"", file, request.offset()};
}

std::optional<Bytes> FileShelf::find(const std::string& key, const proto::JobRequest& request) {
  const std::scoped_lock lock(mutex_);
  for (Entry& entry : entries_) {
    const auto found = entry.files.find(request.file().sha256());
    if (entry.key != key || entry.job != request.job() || found == entry.files.end()) continue;
    entry.used = Clock::now();
    return found->second;
  }
  return std::nullopt;
}

Outgoing FileShelf::serve(const std::string& key, const proto::JobRequest& request,
                          const std::function<FileOffer()>& make) {
  if (const auto file = request.has_file() ? find(key, request) : std::nullopt) return rest_of(*file, request);
  const FileOffer offer = make();
  Entry made{key, request.job(), offer.control, {}, Clock::now()};
  for (std::size_t place = 0; const proto::FileEntry& file : offer.files.list.files())
    made.files[file.sha256()] = offer.files.contents.parts().at(place++);
  const auto wanted = made.files.find(request.file().sha256());
  if (request.has_file() && wanted == made.files.end())
    throw Refusal(HttpStatus::conflict,
                  fmt::format("{:.200} is not, or no longer, among the job's files; try again", request.file().path()));
  Outgoing reply = request.has_file() ? rest_of(wanted->second, request) : Outgoing{offer.control};
  if (made.files.empty()) return reply;

  constexpr std::size_t most = 32;
  const std::scoped_lock lock(mutex_);
  entries_.remove_if(
      [&](const Entry& old) { return old.key == key && old.job == made.job && old.control == made.control; });
  if (entries_.size() == most) entries_.erase(std::ranges::min_element(entries_, {}, &Entry::used));
  entries_.push_back(std::move(made));
  return reply;
}

void FileShelf::sweep() {
  const std::scoped_lock lock(mutex_);
  if (entries_.remove_if([](const Entry& entry) { return Clock::now() - entry.used > std::chrono::minutes(1); }) > 0)
    release_freed_memory();
}

void FileShelf::forget(const std::string& job) {
  const std::scoped_lock lock(mutex_);
  entries_.remove_if([&](const Entry& entry) { return entry.job == job; });
}

}  // namespace muster
