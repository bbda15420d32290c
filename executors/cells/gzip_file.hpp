#pragma once

#include <cerrno>
#include <filesystem>
#include <memory>
#include <span>
#include <system_error>

#include <fmt/format.h>
#include <zlib.h>

#include <muster/error.hpp>

namespace muster::datasets {

/// zlib reads a file whether it is gzipped or not.
class GzipFile {
 public:
  GzipFile(const std::filesystem::path& path, const char* mode)
      : path_(path), file_(gzopen(path.c_str(), mode), gzclose) {
    if (!file_) throw InputError(fmt::format("cannot open {}: {}", path_, std::generic_category().message(errno)));
  }

  /// Returns how many bytes there were.
  std::size_t read(std::span<std::uint8_t> out) {
    const std::size_t count = gzfread(out.data(), 1, out.size(), file_.get());
    check("read");
    return count;
  }
  void write(std::span<const std::uint8_t> bytes) {
    gzfwrite(bytes.data(), 1, bytes.size(), file_.get());
    check("write");
  }
  void close() {
    if (gzclose(file_.release()) != Z_OK)
      throw Error(fmt::format("cannot write {}: {}", path_, std::generic_category().message(errno)));
  }

 private:
  void check(const char* verb) {
    int code = Z_OK;
    const char* message = gzerror(file_.get(), &code);
    if (code != Z_OK) throw InputError(fmt::format("cannot {} {}", verb, message));
  }

  std::string path_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
};

}  // namespace muster::datasets
