#pragma once

#include <exception>
#include <functional>

#include "cells/zip_file.hpp"

struct XML_ParserStruct;

namespace muster::datasets {

/// One XML file of a workbook, parsed as it is unpacked. Names come without their prefixes. Its methods throw Error.
class XmlPart {
 public:
  struct Element {
    /// Empty if the element lacks it.
    std::string_view attribute(std::string_view wanted) const;

    std::string_view name;
    const char** attributes;
  };
  struct Handlers {
    std::function<void(const Element& element)> begin;
    /// With the text since the last tag.
    std::function<void(std::string_view name, const std::string& text)> end;
  };

  /// A part that unpacks to more than `limit_mib` is refused before any of it is read.
  XmlPart(const ZipFile& archive, const std::string& name, std::size_t limit_mib, Handlers handlers);
  XmlPart(const XmlPart&) = delete;
  XmlPart& operator=(const XmlPart&) = delete;

  /// Parses a little more. Returns false if there was nothing left.
  bool advance();
  void finish();

 private:
  template <class Work>
  static void guarded(void* self, Work work);

  ZipFile::Member member_;
  Handlers handlers_;
  std::unique_ptr<XML_ParserStruct, void (*)(XML_ParserStruct*)> parser_;
  std::exception_ptr failure_;
  std::string text_;
  int depth_ = 0;
  /// The bytes since the last tag.
  std::size_t untagged_ = 0;
  bool ended_ = false;
};

}  // namespace muster::datasets
