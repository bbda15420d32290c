#include "output_file.hpp"

#include <fmt/format.h>
#include <sys/xattr.h>

#include <muster/error.hpp>

namespace muster::cli {
namespace {

constexpr const char* made_by = "user.muster.made_by";

}  // namespace

std::string OutputGuard::stamp_of(const std::filesystem::path& file) const {
  return fmt::format("{} {} {}", command_, file_size(file), last_write_time(file).time_since_epoch().count());
}

void OutputGuard::check(const std::filesystem::path& file) const {
  if (!exists(file)) return;
  if (!is_regular_file(file))
    throw InputError(fmt::format("{} exists, and is no file; choose another name", file.string()));
  std::error_code absent;
  for (auto within = canonical(file); within.has_relative_path(); within = within.parent_path())
    for (const std::filesystem::path& input : inputs_)
      if (equivalent(within, input, absent))
        throw InputError(fmt::format("{} is an input, which would be lost; choose another name", file.string()));
  std::string stamp(100, 0);
  stamp.resize(std::max<ssize_t>(getxattr(file.c_str(), made_by, stamp.data(), stamp.size()), 0));
  if (!overwrite_ && stamp != stamp_of(file))
    throw InputError(fmt::format(
        "{} exists, and is not known as an earlier output of `muster {}`; choose another name, or give --overwrite",
        file.string(), command_));
}

void OutputGuard::mark(const std::filesystem::path& file) const {
  const std::string stamp = stamp_of(file);
  // On a file system without extended attributes this fails, and the next run needs --overwrite.
  setxattr(file.c_str(), made_by, stamp.data(), stamp.size(), 0);
}

}  // namespace muster::cli
