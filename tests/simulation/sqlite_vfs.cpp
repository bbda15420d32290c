// See "The SQLite OS Interface or VFS" in SQLite's manual for what each of these methods owes.

#include "simulation/sqlite_vfs.hpp"

#include <cstring>
#include <deque>

#include <muster/error.hpp>

namespace muster::test {
namespace {

struct OpenFile : sqlite3_file {
  FragileDisk& disk;
  std::filesystem::path path;
  std::shared_ptr<FragileDisk::Node> node;
  /// As SQLite's own VFS for Unix does, the first sync of a journal or a log syncs its folder too.
  bool syncs_folder = false;
  /// The index of the write-ahead log, which no process outlives.
  std::deque<std::string> shared_memory;
};

OpenFile& opened(sqlite3_file* file) { return *static_cast<OpenFile*>(file); }
FragileDisk& disk_of(sqlite3_vfs* vfs) { return *static_cast<FragileDisk*>(vfs->pAppData); }

/// No exception may pass through SQLite.
template <class Call>
int guarded(Call call) {
  try {
    call();
    return SQLITE_OK;
  } catch (const Error&) {
    return SQLITE_IOERR;
  }
}

int read_file(sqlite3_file* file, void* out, int size, sqlite3_int64 offset) {
  std::size_t count = 0;
  std::memset(out, 0, size);
  const int code = guarded([&] {
    const std::string& contents = opened(file).disk.contents(*opened(file).node);
    if (offset < std::ssize(contents)) count = contents.copy(static_cast<char*>(out), size, offset);
  });
  return code == SQLITE_OK && std::cmp_less(count, size) ? SQLITE_IOERR_SHORT_READ : code;
}

int sync_file(sqlite3_file* file, int /*flags*/) {
  OpenFile& own = opened(file);
  return guarded([&] {
    own.disk.sync(*own.node);
    if (std::exchange(own.syncs_folder, false)) own.disk.sync_folder(own.path.parent_path());
  });
}

int map_shared_memory(sqlite3_file* file, int region, int size, int extend, void volatile** out) {
  std::deque<std::string>& regions = opened(file).shared_memory;
  while (extend != 0 && std::ssize(regions) <= region) regions.emplace_back(size, '\0');
  *out = region < std::ssize(regions) ? regions[region].data() : nullptr;
  return SQLITE_OK;
}

constexpr sqlite3_io_methods file_methods{
    .iVersion = 2,
    .xClose =
        [](sqlite3_file* file) {
          std::destroy_at(&opened(file));
          return SQLITE_OK;
        },
    .xRead = read_file,
    .xWrite =
        [](sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
          return guarded([&] {
            opened(file).disk.write(*opened(file).node, offset, std::string(static_cast<const char*>(bytes), size));
          });
        },
    .xTruncate =
        [](sqlite3_file* file, sqlite3_int64 size) {
          return guarded([&] { opened(file).disk.truncate(*opened(file).node, size); });
        },
    .xSync = sync_file,
    .xFileSize =
        [](sqlite3_file* file, sqlite3_int64* size) {
          return guarded([&] { *size = std::ssize(opened(file).disk.contents(*opened(file).node)); });
        },
    .xLock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xUnlock = [](sqlite3_file*, int) { return SQLITE_OK; },
    .xCheckReservedLock =
        [](sqlite3_file*, int* held) {
          *held = 0;
          return SQLITE_OK;
        },
    .xFileControl = [](sqlite3_file*, int, void*) { return SQLITE_NOTFOUND; },
    .xSectorSize = [](sqlite3_file*) { return 4096; },
    // A write here never harms the bytes around it, which is what SQLite takes of Linux too.
    .xDeviceCharacteristics = [](sqlite3_file*) { return SQLITE_IOCAP_POWERSAFE_OVERWRITE; },
    .xShmMap = map_shared_memory,
    .xShmLock = [](sqlite3_file*, int, int, int) { return SQLITE_OK; },
    .xShmBarrier = [](sqlite3_file*) {},
    .xShmUnmap =
        [](sqlite3_file* file, int) {
          opened(file).shared_memory.clear();
          return SQLITE_OK;
        }};

int open_file(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* granted) {
  file->pMethods = nullptr;
  if (granted != nullptr) *granted = flags;
  if (name == nullptr) return SQLITE_CANTOPEN;
  return guarded([&] {
    const bool is_log = (flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL)) != 0;
    auto node = disk_of(vfs).open(name);
    new (file) OpenFile{{&file_methods}, disk_of(vfs), name, std::move(node), is_log};
  });
}

}  // namespace

SqliteOnDisk::SqliteOnDisk(FragileDisk& disk) : vfs_(*sqlite3_vfs_find("unix")) {
  vfs_.zName = "fragile";
  vfs_.szOsFile = sizeof(OpenFile);
  vfs_.pAppData = &disk;
  vfs_.xOpen = open_file;
  vfs_.xDelete = [](sqlite3_vfs* vfs, const char* name, int sync) {
    return guarded([&] {
      disk_of(vfs).remove(name);
      if (sync != 0) disk_of(vfs).sync_folder(std::filesystem::path(name).parent_path());
    });
  };
  vfs_.xAccess = [](sqlite3_vfs* vfs, const char* name, int /*what*/, int* result) {
    // An empty file counts as none, as in the VFS for Unix.
    FragileDisk& own = disk_of(vfs);
    return guarded([&] { *result = own.exists(name) && !own.contents(*own.open(name)).empty() ? 1 : 0; });
  };
  vfs_.xFullPathname = [](sqlite3_vfs*, const char* name, int size, char* out) {
    sqlite3_snprintf(size, out, "%s", name);
    return SQLITE_OK;
  };
  sqlite3_vfs_register(&vfs_, 1);
}

}  // namespace muster::test
