#include "core/base/file.hpp"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <muster/error.hpp>

#include "core/base/digest.hpp"
#include "core/base/disk.hpp"
#include "core/base/machine_fault.hpp"

namespace muster {

namespace fs = std::filesystem;

void throw_system_error(std::string_view what) {
  const int cause = errno;
  const std::string text = std::generic_category().message(cause);
  if (!is_machine_fault(cause)) throw Error(fmt::format("{}: {}", what, text));
  note_machine_fault(text);
  throw MachineFault(fmt::format("{}: {}", what, text));
}

Descriptor::~Descriptor() {
  if (fd_ >= 0) close(fd_);
}

File::File(fs::path path, int flags, unsigned mode)
    : path_(std::move(path)), descriptor_(::open(path_.c_str(), flags | O_CLOEXEC, mode)) {
  if (descriptor_.get() < 0) throw_system_error("cannot open " + path_.string());
}

File File::open(const fs::path& path) {
  try {
    // Without O_NONBLOCK, opening a named pipe would wait for a writer.
    File file(path, O_RDONLY | O_NONBLOCK, 0);
    if (!fs::is_regular_file(path)) throw Error(path.string() + " is not a file");
    return file;
  } catch (const MachineFault&) {
    throw;
  } catch (const Error& error) {
    throw InputError(error.what());
  }
}

File File::create(const fs::path& path, unsigned mode) { return {path, O_RDWR | O_CREAT | O_EXCL, mode}; }

File File::editable(const fs::path& path) { return {path, O_RDWR | O_CREAT, 0600}; }

File File::appending(const fs::path& path) {
  real_disk().make_folders(fs::absolute(path).parent_path());
  return {path, O_RDWR | O_CREAT | O_APPEND, 0600};
}

File File::unnamed(const fs::path& folder) {
  real_disk().make_folders(folder);
  File file = create(folder / random_name(), 0600);
  fs::remove(file.path_);
  return file;
}

File File::lock(const fs::path& folder, std::string_view user) {
  real_disk().make_folders(folder);
  File file(folder / "lock", O_RDWR | O_CREAT, 0600);
  if (flock(file.descriptor_.get(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK) throw Error(fmt::format("another {} is using {}", user, folder.string()));
  throw_system_error("cannot lock " + folder.string());
}

File File::await_lock(const fs::path& folder) {
  real_disk().make_folders(folder);
  File file(folder / "lock", O_RDWR | O_CREAT, 0600);
  if (TEMP_FAILURE_RETRY(flock(file.descriptor_.get(), LOCK_EX)) != 0)
    throw_system_error("cannot lock " + folder.string());
  return file;
}

std::optional<FileStatus> FileStatus::of(const fs::path& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return FileStatus{{status.st_dev, status.st_ino}, static_cast<std::size_t>(status.st_size)};
}

void File::truncate(std::size_t size) const {
  if (ftruncate(descriptor_.get(), static_cast<off_t>(size)) != 0) throw_system_error("cannot write " + path_.string());
}

bool File::allocate(std::size_t size) const {
  return posix_fallocate(descriptor_.get(), 0, static_cast<off_t>(size)) == 0;
}

std::size_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_.get(), &status) != 0) throw_system_error("cannot read " + path_.string());
  return status.st_size;
}

void File::read(std::size_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pread(descriptor_.get(), out.data(), out.size(), static_cast<off_t>(offset)));
    if (count < 0) throw_system_error("cannot read " + path_.string());
    if (count == 0) throw Error(fmt::format("{} is cut short at {} bytes", path_.string(), offset));
    offset += count;
    out = out.subspan(count);
  }
}

void File::write(std::size_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        TEMP_FAILURE_RETRY(pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset)));
    if (count < 0) throw_system_error("cannot write " + path_.string());
    offset += count;
    bytes = bytes.subspan(count);
  }
}

void File::write_whole(const Blob& blob) const {
  constexpr std::size_t stride = std::size_t{8} << 20U;
  std::size_t written = 0;
  std::size_t started = 0;
  blob.each_chunk(0, [&](std::span<const std::byte> chunk) {
    write(written, chunk);
    written += chunk.size();
    // Only a hint: the disk works while the rest is copied, and fdatasync reports any failure.
    if (written - started >= stride)
      sync_file_range(descriptor_.get(), static_cast<off_t>(std::exchange(started, written)), 0, SYNC_FILE_RANGE_WRITE);
  });
}

void File::sync() const {
  if (fdatasync(descriptor_.get()) != 0) throw_system_error("cannot write " + path_.string());
}

Bytes file_bytes(const fs::path& path) {
  const auto file = std::make_shared<File>(File::open(path));
  return Bytes::lazy(file->size(), [file](std::size_t offset, std::span<std::byte> out) { file->read(offset, out); });
}

Bytes unopened_file_bytes(const fs::path& path) {
  return Bytes::lazy(fs::file_size(path),
                     [path](std::size_t offset, std::span<std::byte> out) { File::open(path).read(offset, out); });
}

std::string read_text(const fs::path& path, std::size_t limit) {
  const Bytes bytes = file_bytes(path);
  if (bytes.size() > limit)
    throw InputError(fmt::format("{} has {} bytes; the limit is {}", path.string(), bytes.size(), limit));
  return std::string(bytes.text());
}

void write_file(const fs::path& path, const Blob& contents, unsigned mode) {
  real_disk().replace(path, contents, mode);
}

void save_file(const fs::path& path, const Bytes& contents) { write_file(path, contents); }

void copy_files(const fs::path& from, const fs::path& to, unsigned mode) {
  for (const auto& entry : fs::recursive_directory_iterator(from))
    if (entry.is_regular_file()) write_file(to / entry.path().lexically_relative(from), file_bytes(entry.path()), mode);
}

void sync_folder(const fs::path& folder) {
  const Descriptor descriptor(open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (descriptor.get() < 0 || fsync(descriptor.get()) != 0) throw_system_error("cannot sync " + folder.string());
}

fs::path path_inside(const fs::path& folder, const std::string& relative) {
  const fs::path path(relative);
  if (relative.empty() || relative.find('\0') != std::string::npos || path.is_absolute() ||
      std::ranges::any_of(path, [](const fs::path& part) { return part == ".."; }))
    throw InputError(
        fmt::format("the path \"{}\" must lie inside its folder: it cannot be absolute or contain \"..\"", relative));
  return folder / path;
}

fs::path private_folder(const fs::path& folder) {
  real_disk().make_folders(folder);
  constexpr fs::perms others = fs::perms::group_all | fs::perms::others_all;
  const fs::perms mode = fs::status(folder).permissions();
  if ((mode & fs::perms::sticky_bit) != fs::perms::none)
    throw InputError(fmt::format("{} is shared by all users; give a folder inside it", folder.string()));
  // A folder that another user owns, as a mounted volume can be, stays as it is. The files in it are private all the
  // same.
  std::error_code not_ours;
  if ((mode & others) != fs::perms::none) fs::permissions(folder, others, fs::perm_options::remove, not_ours);
  return folder;
}

void require_empty_folder(const fs::path& folder) {
  if (fs::exists(folder) && (!fs::is_directory(folder) || !fs::is_empty(folder)))
    throw InputError(fmt::format("{} exists and is not an empty folder; remove it or choose another", folder.string()));
}

void sweep_litter(const fs::path& folder) {
  std::vector<fs::path> litter;
  std::error_code gone;
  for (fs::recursive_directory_iterator entry(folder, gone), end; !gone && entry != end; entry.increment(gone)) {
    const std::string name = entry->path().filename();
    const std::size_t digits = name.find('-') + 1;
    if (!name.starts_with(entry->is_directory(gone) ? "muster-" : ".part-") || name.size() != digits + 32 ||
        name.find_first_not_of("0123456789abcdef", digits) != std::string::npos)
      continue;
    litter.push_back(entry->path());
    entry.disable_recursion_pending();
  }
  for (const fs::path& path : litter) fs::remove_all(path, gone);
}

TemporaryFolder::TemporaryFolder(const fs::path& parent) : path_(fs::absolute(parent) / ("muster-" + random_name())) {
  fs::create_directories(parent);
  if (mkdir(path_.c_str(), 0700) != 0) throw_system_error("cannot create " + path_.string());
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace muster
