#pragma once

#include <sqlite3.h>

#include "simulation/fragile_disk.hpp"

namespace muster::test {

/// While one lives, SQLite keeps its databases on this disk. Only one connection may be open at a time.
class SqliteOnDisk {
 public:
  explicit SqliteOnDisk(FragileDisk& disk);
  SqliteOnDisk(const SqliteOnDisk&) = delete;
  SqliteOnDisk& operator=(const SqliteOnDisk&) = delete;
  ~SqliteOnDisk() { sqlite3_vfs_unregister(&vfs_); }

 private:
  sqlite3_vfs vfs_;
};

}  // namespace muster::test
