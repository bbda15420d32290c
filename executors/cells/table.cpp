#include "cells/table.hpp"

#include <dlfcn.h>

#include <muster/files.hpp>

namespace muster::datasets {

std::unique_ptr<Table> open_table(const TableSpec& spec, const Names& expected, Problems& problems) {
  void* library = dlopen((install_prefix() / "lib/muster/support/tables.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw DataError(dlerror(), "the table reader cannot be loaded");  // NOLINT(concurrency-mt-unsafe): per thread
  std::unique_ptr<Table> table;
  reinterpret_cast<OpenTable>(dlsym(library, "muster_open_table"))(spec, expected, problems, table);
  return table;
}

}  // namespace muster::datasets
