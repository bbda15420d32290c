#include "client/file_cache.hpp"

#include <fmt/format.h>

#include <muster/context.hpp>
#include <muster/text.hpp>

#include "core/base/digest.hpp"
#include "core/base/disk.hpp"
#include "core/base/file.hpp"

namespace muster {
namespace {

namespace fs = std::filesystem;

/// Adds to `part` until it has the whole file.
void complete(const File& part, const FileSource& source, const proto::FileEntry& file) {
  proto::JobRequest request = source.request;
  *request.mutable_file() = file;
  const auto read = [&](Incoming& reply) {
    if (reply.remaining() != file.size() - request.offset())
      throw InputError(fmt::format("the server has sent {} with another size than it has listed", file.path()));
    // A cut costs what has yet to be written, so the pieces are small.
    std::vector<std::byte> buffer(std::size_t{32} << 10U);
    for (std::size_t offset = request.offset(); reply.remaining() > 0;) {
      const auto piece = std::span(buffer).first(std::min(buffer.size(), reply.remaining()));
      reply.read(piece);
      part.write(std::exchange(offset, offset + piece.size()), piece);
    }
  };
  const auto ask = [&] {
    request.set_offset(part.size());
    if (request.offset() < file.size())
      source.client.call(source.route, {request.SerializeAsString()}, read, source.stop);
  };
  through_cuts(ask, [&] { return part.size(); }, source.stop);
}

}  // namespace

void through_cuts(const std::function<void()>& transfer, const std::function<std::size_t()>& progress,
                  const std::stop_token& stop) {
  for (int in_vain = 0;;) {
    const std::size_t before = progress();
    try {
      return transfer();
    } catch (const Unreachable&) {
      throw;
    } catch (const NetworkError&) {
      in_vain = progress() == before ? in_vain + 1 : 0;
      if (in_vain == 3 || AbortSignal(stop).wait_for(in_vain * Duration(100))) throw;
    }
  }
}

std::string FileSource::control() const {
  std::string reply;
  // A very long list comes as the blob.
  const auto read = [&](Incoming& message) {
    reply = message.remaining() > 0 ? std::string(message.to_bytes().text()) : message.control();
  };
  through_cuts([&] { client.call(route, {request.SerializeAsString()}, read, stop); }, [] { return 0; }, stop);
  return reply;
}

fs::path FileCache::path_of(const proto::FileEntry& file) const {
  if (file.sha256().size() != 64 || file.sha256().find_first_not_of("0123456789abcdef") != std::string::npos)
    throw InputError(fmt::format("the digest of {:.200} is malformed", file.path()));
  return folder_ / file.sha256();
}

std::optional<Bytes> FileCache::find(const proto::FileEntry& file) const {
  const fs::path path = path_of(file);
  if (std::error_code absent; file_size(path, absent) != file.size()) return std::nullopt;
  last_write_time(path, fs::file_time_type::clock::now());
  return unopened_file_bytes(path);
}

Bytes FileCache::fetch(const FileSource& source, const proto::FileEntry& file) const {
  const fs::path path = path_of(file);
  const File lock = File::await_lock(folder_);
  const File part = File::editable(path);
  // What was here before may have been damaged, as by a loss of power, so it gets a second try.
  for (bool fresh = part.size() == 0;; fresh = true) {
    complete(part, source, file);
    if (const auto whole = find(file); whole && sha256(file_bytes(path)) == file.sha256()) return *whole;
    part.truncate(0);
    if (fresh) throw DigestMismatch(file.path());
  }
}

void FileCache::unpack(const FileSource& source, const proto::FileList& files, const fs::path& folder,
                       const std::vector<std::string>& growing) const {
  // All are fetched first, so that a failure leaves the folder as it was.
  const proto::FileList lacking = lacking_in(folder, files);
  for (const proto::FileEntry& file : lacking.files()) fetch(source, file);
  for (const proto::FileEntry& file : lacking.files()) {
    const fs::path path = path_inside(folder, file.path());
    const Bytes contents = file_bytes(path_of(file));
    if (matches_any(growing, file.path()) && exists(path) && contents.text().starts_with(file_bytes(path).text()))
      File::editable(path).write(file_size(path), contents.view().subspan(file_size(path)));
    else
      write_file(path, contents);
  }
}

void FileCache::drop(const std::function<bool(const fs::path&)>& unwanted) const {
  for (const std::string& name : real_disk().list(folder_))
    if (name != "lock" && unwanted(folder_ / name)) fs::remove(folder_ / name);
}

void FileCache::keep_only(const std::function<std::set<std::string>()>& wanted) const {
  const File lock = File::await_lock(folder_);
  drop([digests = wanted()](const fs::path& path) { return !digests.contains(path.filename()); });
}

void FileCache::drop_unused_for(Duration time) const {
  const File lock = File::await_lock(folder_);
  drop([time](const fs::path& path) { return last_write_time(path) + time < fs::file_time_type::clock::now(); });
}

}  // namespace muster
