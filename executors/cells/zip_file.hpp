#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "cells/words.hpp"

struct zip;
struct zip_file;

namespace muster::datasets {

/// A ZIP archive, as workbooks and .npz files are. Its methods throw Error.
class ZipFile {
 public:
  /// One of the archive's files, which must not outlive it.
  class Member {
   public:
    Member(zip_file* file, std::size_t size);
    /// As the archive states it. No more than that is ever unpacked.
    std::size_t size() const { return size_; }
    /// Fills `out` unless the file ends first, and returns how many bytes there were.
    std::size_t read(std::span<std::byte> out);

   private:
    std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
    std::size_t size_;
    std::size_t done_ = 0;
  };

  explicit ZipFile(const std::filesystem::path& path);
  Names names() const;
  bool has(const std::string& name) const;
  Member open(const std::string& name) const;

 private:
  std::unique_ptr<zip, void (*)(zip*)> archive_;
};

}  // namespace muster::datasets
