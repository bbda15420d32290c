#pragma once

#include <optional>

#include "cells/gzip_file.hpp"

namespace muster::datasets {

/// Turns text from one encoding into another, a piece at a time.
class Recoder {
 public:
  /// Throws DataError for an encoding that iconv does not know.
  Recoder(const std::string& from, const std::string& to);
  /// Moves the whole characters of `in` to the end of `out`. Returns false at one that the encoding does not have.
  bool convert(std::string& in, std::string& out);

 private:
  std::shared_ptr<void> state_;
};

/// A file of text, gzipped or not. With an `encoding`, its text is turned into UTF-8. Its methods throw DataError.
class TextFile {
 public:
  TextFile(const std::string& path, const std::string& encoding);
  /// Appends about `count` bytes. Returns false if the file has no more.
  bool read(std::string& text, std::size_t count);

 private:
  void read_bytes(std::string& bytes, std::size_t count);

  std::string path_;
  std::string encoding_;
  GzipFile file_;
  std::optional<Recoder> recoder_;
  /// What the recoder has not taken yet, and the line that it is in.
  std::string pending_;
  std::int64_t line_ = 1;
  bool begun_ = false;
  bool ended_ = false;
};

}  // namespace muster::datasets
