#include "text_file.hpp"

#include <algorithm>

#include <iconv.h>

#include <muster/files.hpp>

#include "cells/words.hpp"

namespace muster::datasets {
namespace {

/// zlib would wait for ever on a pipe, and has no words for a folder.
std::string regular_file(const std::string& path) {
  file_bytes(path);
  return path;
}

}  // namespace

Recoder::Recoder(const std::string& from, const std::string& to) {
  iconv_t state = iconv_open(to.c_str(), from.c_str());
  if (reinterpret_cast<std::intptr_t>(state) == -1)
    throw DataError(
        "site.yml",
        "the dataset's \"encoding\" is unknown; use a name such as windows-1252, iso-8859-2, utf-16 or shift_jis",
        fmt::format("it is \"{}\"", from));
  state_.reset(state, iconv_close);
}

bool Recoder::convert(std::string& in, std::string& out) {
  char* from = in.data();
  std::size_t left = in.size();
  std::size_t room = (4 * left) + 4;
  out.resize(out.size() + room);
  char* to = &out[out.size() - room];
  const bool whole = iconv(state_.get(), &from, &left, &to, &room) != static_cast<std::size_t>(-1) || errno == EINVAL;
  out.resize(out.size() - room);
  in.erase(0, in.size() - left);
  return whole;
}

TextFile::TextFile(const std::string& path, const std::string& encoding)
    : path_(path), encoding_(encoding), file_(regular_file(path), "rbe") {
  if (!encoding.empty()) recoder_.emplace(encoding, "UTF-8");
}

void TextFile::read_bytes(std::string& bytes, std::size_t count) {
  const std::size_t before = bytes.size();
  bytes.resize(before + count);
  try {
    bytes.resize(before + file_.read({reinterpret_cast<std::uint8_t*>(&bytes[before]), count}));
  } catch (const InputError& error) {
    throw DataError(path_, "a table is cut short or damaged", error.what());
  }
  ended_ = bytes.size() < before + count;
}

bool TextFile::read(std::string& text, std::size_t count) {
  if (ended_) return false;
  read_bytes(recoder_ ? pending_ : text, count);
  if (!recoder_) return true;
  if (!std::exchange(begun_, true) && pending_.starts_with("\ufeff") && !same_heading(encoding_, "utf-8"))
    throw DataError(
        path_, "a table begins with the mark of UTF-8, but the dataset names another \"encoding\"; remove that key");
  const std::size_t before = text.size();
  const bool whole = recoder_->convert(pending_, text);
  line_ += std::ranges::count(std::string_view(text).substr(before), '\n');
  if (!whole || (ended_ && !pending_.empty()))
    throw DataError(fmt::format("{}:{}", path_, line_), "a table is not in the \"encoding\" that the dataset names",
                    fmt::format("that is {}", encoding_));
  return true;
}

}  // namespace muster::datasets
