#include <dlfcn.h>

#include "core/plugins/catalog.hpp"
#include "store/sql.hpp"

namespace muster {

std::unique_ptr<Sql> connect_postgres(const std::string& url) {
  if (!url.starts_with("postgresql://") && !url.starts_with("postgres://"))
    throw InputError("the store must be a URL such as postgresql://user@host:5432/database");
  // libpq would take the rest of such a password for the host, and print it.
  if (const std::size_t at = url.rfind('@');
      at != std::string::npos && url.find_first_of("@/", url.find("//") + 2) != at)
    throw InputError(
        "in the store's URL, write \"@\" in a name or password as %40 and \"/\" as %2F, or use PGPASSWORD");
  void* library = dlopen((install_prefix() / "lib/muster/support/postgres.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw InputError(dlerror());  // NOLINT(concurrency-mt-unsafe): per thread
  return std::unique_ptr<Sql>(
      reinterpret_cast<Sql* (*)(const std::string&)>(dlsym(library, "muster_connect_postgres"))(url));
}

}  // namespace muster
