#include "xml_part.hpp"

#include <expat.h>
#include <fmt/format.h>

#include <muster/error.hpp>

namespace muster::datasets {
namespace {

constexpr std::size_t xml_piece_bytes = 65'536;
/// A cell has at most 32,767 letters, and no part of a workbook nests this deeply.
constexpr std::size_t max_untagged_bytes = std::size_t{2} << 20U;
constexpr int max_depth = 64;

std::string_view without_prefix(std::string_view name) { return name.substr(name.find(':') + 1); }

}  // namespace

std::string_view XmlPart::Element::attribute(std::string_view wanted) const {
  for (const char** pair = attributes; *pair != nullptr; pair += 2)
    if (without_prefix(pair[0]) == wanted) return pair[1];
  return {};
}

/// No exception may pass through Expat.
template <class Work>
void XmlPart::guarded(void* self, Work work) {
  XmlPart& part = *static_cast<XmlPart*>(self);
  try {
    if (!part.failure_) work(part);
  } catch (...) {
    part.failure_ = std::current_exception();
    XML_StopParser(part.parser_.get(), XML_FALSE);
  }
}

XmlPart::XmlPart(const ZipFile& archive, const std::string& name, std::size_t limit_mib, Handlers handlers)
    : member_(archive.open(name)), handlers_(std::move(handlers)), parser_(XML_ParserCreate(nullptr), XML_ParserFree) {
  if (member_.size() > limit_mib << 20U)
    throw Error(
        fmt::format("its part {} unpacks to more than the limit of {} MiB; save the sheet as CSV", name, limit_mib));
  XML_SetUserData(parser_.get(), this);
  XML_SetStartElementHandler(parser_.get(), [](void* self, const char* tag, const char** attributes) {
    guarded(self, [&](XmlPart& part) {
      if (++part.depth_ > max_depth) throw Error("its XML nests too deeply");
      part.text_.clear();
      part.untagged_ = 0;
      if (part.handlers_.begin) part.handlers_.begin({without_prefix(tag), attributes});
    });
  });
  XML_SetEndElementHandler(parser_.get(), [](void* self, const char* tag) {
    guarded(self, [&](XmlPart& part) {
      --part.depth_;
      if (part.handlers_.end) part.handlers_.end(without_prefix(tag), part.text_);
      part.text_.clear();
    });
  });
  XML_SetCharacterDataHandler(parser_.get(), [](void* self, const char* text, int size) {
    guarded(self, [&](XmlPart& part) { part.text_.append(text, size); });
  });
  // A document type could define entities that multiply.
  XML_SetStartDoctypeDeclHandler(parser_.get(), [](void* self, const char*, const char*, const char*, int) {
    guarded(self, [](XmlPart&) { throw Error("its XML declares a document type"); });
  });
}

bool XmlPart::advance() {
  if (ended_) return false;
  auto* buffer = static_cast<std::byte*>(XML_GetBuffer(parser_.get(), xml_piece_bytes));
  if (buffer == nullptr) throw std::bad_alloc();
  const std::size_t count = member_.read({buffer, xml_piece_bytes});
  ended_ = count == 0;
  untagged_ += count;
  if (untagged_ > max_untagged_bytes) throw Error("it has a cell or a tag that is longer than the limit of 2 MiB");
  if (XML_ParseBuffer(parser_.get(), static_cast<int>(count), ended_ ? 1 : 0) == XML_STATUS_OK) return true;
  if (failure_) std::rethrow_exception(failure_);
  throw Error(XML_ErrorString(XML_GetErrorCode(parser_.get())));
}

void XmlPart::finish() {
  while (advance()) {
  }
}

}  // namespace muster::datasets
