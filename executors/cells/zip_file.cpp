#include "cells/zip_file.hpp"

#include <zip.h>

#include <muster/error.hpp>

namespace muster::datasets {

ZipFile::Member::Member(zip_file* file, std::size_t size) : file_(file, zip_fclose), size_(size) {}

std::size_t ZipFile::Member::read(std::span<std::byte> out) {
  const zip_int64_t count = zip_fread(file_.get(), out.data(), out.size());
  if (count < 0) throw Error(zip_file_strerror(file_.get()));
  done_ += count;
  if (done_ > size_) throw Error("a part of it unpacks to more than it states");
  return count;
}

ZipFile::ZipFile(const std::filesystem::path& path)
    : archive_(zip_open(path.c_str(), ZIP_RDONLY, nullptr), zip_discard) {
  if (!archive_) throw Error("it is no whole ZIP archive");
}

Names ZipFile::names() const {
  Names names;
  for (zip_int64_t index = 0; index < zip_get_num_entries(archive_.get(), 0); ++index)
    if (const char* name = zip_get_name(archive_.get(), index, 0)) names.emplace_back(name);
  return names;
}

bool ZipFile::has(const std::string& name) const { return zip_name_locate(archive_.get(), name.c_str(), 0) >= 0; }

ZipFile::Member ZipFile::open(const std::string& name) const {
  zip_stat_t status;
  zip_file_t* file =
      zip_stat(archive_.get(), name.c_str(), 0, &status) == 0 ? zip_fopen(archive_.get(), name.c_str(), 0) : nullptr;
  if (file == nullptr) throw Error(name + ": " + zip_strerror(archive_.get()));
  return {file, status.size};
}

}  // namespace muster::datasets
